"""Between the authors' layout, which trained folders keep too, and the network."""

from collections.abc import Mapping

import torch
from torch import Tensor

from zoo.nn import load_strictly, read_tensors
from zoo.plugin import Checkpoint
from zoo_atss_efl.design import Design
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


def in_authors_layout(network: Network) -> dict[str, Tensor]:
    return _renamed(network.state_dict(), {ours: theirs for theirs, ours in _OURS.items()})


def _renamed(tensors: Mapping[str, Tensor], layers: Mapping[str, str]) -> dict[str, Tensor]:
    parts = ((name.rpartition("."), tensor) for name, tensor in tensors.items())
    return {layers.get(layer, layer) + dot + kind: tensor for (layer, dot, kind), tensor in parts}
