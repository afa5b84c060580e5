"""Between the authors' layout, which trained folders keep too, and the network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from zoo import WeightsError, hub
from zoo.errors import brief
from zoo.nn import load_strictly, read_tensors
from zoo.plugin import Checkpoint
from zoo_atss_efl.design import ANCHOR_SIDES, Design
from zoo_atss_efl.network import Network

STATISTICS = "post_process.cls_loss."

_OURS = {
    **{f"neck.c{level + 3}_lateral": f"neck.lateral.{level}" for level in range(3)},
    **{f"neck.p{level + 3}_conv": f"neck.output.{level}" for level in range(3)},
    **{f"neck.p{level}_conv": f"neck.p{level}" for level in (6, 7)},
}


def load(checkpoint: Checkpoint) -> Network:
    with torch.device("meta"):
        network = Network(Design.of(checkpoint.entry))
    tensors = _renamed(read_tensors(checkpoint), _OURS)
    load_strictly(network, tensors, checkpoint, unused=rf"^backbone\.layer0\.|^{STATISTICS}")
    return network.eval()


def load_backbone(network: Network, source: str) -> None:
    """From an ImageNet classifier in timm's or torchvision's names: a Hub repo, or a safetensors file."""
    if not (path := Path(source).expanduser()).is_file():
        if path.suffix == ".safetensors":
            raise WeightsError(f"Cannot read the backbone {source}: no such file.")
        needs = (("model.safetensors",),)
        path = hub.obtain(source, None, needs) / needs[0][0]
    try:
        tensors = {name: tensor for name, tensor in load_file(path).items() if not name.startswith("fc.")}
    except Exception as error:
        raise WeightsError(f"Cannot read the backbone {path} as safetensors: {brief(error)}.") from error
    try:
        network.backbone.load_state_dict(tensors)
    except RuntimeError as error:
        raise WeightsError(f"{source} does not fit this model's backbone. Is it another ResNet?") from error


def carry_over(start: Checkpoint, network: Network, classes: Sequence[str]) -> None:
    """Take all of a trained model. Of its classifier, take the classes that have the same names."""
    known = {name: number for number, name in enumerate(Design.of(start.entry).classes)}
    kept = [number for number, name in enumerate(classes) if name in known]
    sources = [known[classes[number]] for number in kept]
    tensors = load(start).state_dict()
    for name, fresh in network.roi_head.cls_subnet_pred.state_dict(
        prefix="roi_head.cls_subnet_pred."
    ).items():
        old, new = (tensor.unflatten(0, (len(ANCHOR_SIDES), -1)) for tensor in (tensors[name], fresh))
        new[:, kept] = old[:, sources]
        tensors[name] = fresh
    network.load_state_dict(tensors)


def in_authors_layout(network: Network) -> dict[str, Tensor]:
    return _renamed(network.state_dict(), {ours: theirs for theirs, ours in _OURS.items()})


def _renamed(tensors: Mapping[str, Tensor], layers: Mapping[str, str]) -> dict[str, Tensor]:
    parts = ((name.rpartition("."), tensor) for name, tensor in tensors.items())
    return {layers.get(layer, layer) + dot + kind: tensor for (layer, dot, kind), tensor in parts}
