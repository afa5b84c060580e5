"""Filling the network: from the authors' layout, which trained folders keep too, or from DETR and BERT."""

import re
from collections.abc import Iterable, Mapping

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zoo import WeightsError, hub
from zoo.errors import brief
from zoo.nn import load_strictly, read_tensors
from zoo.plugin import Checkpoint
from zoo_pseudo_q.design import Design
from zoo_pseudo_q.network import WIDTH, Network, sine_positions

DETR = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
BERT = "google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594"

# The authors' prefix and ours. The first that fits a name is taken.
_PREFIXES = (
    ("visumodel.backbone.0.body.", "image.backbone."),
    ("visumodel.transformer.encoder.", "image.encoder."),
    ("visumodel.", "image."),
    ("textmodel.bert.", "text."),
    ("vl_transformer.encoder.", "match.encoder."),
    ("bbox_embed.layers.", "match.bbox_embed."),
    ("", "match."),
)
_FROM_DETR = (
    (r"^model\.(backbone\.conv_encoder\.model\.)?", lambda found: "backbone." if found[1] else ""),
    ("input_projection", "input_proj"),
    (r"\.fc(\d)", r".linear\1"),
    ("self_attn_layer_norm", "norm1"),
    ("final_layer_norm", "norm2"),
)


def load(checkpoint: Checkpoint, dropout: float = 0) -> Network:
    with torch.device("meta"):
        network = Network(Design.of(checkpoint.entry), dropout)
    load_strictly(network, _renamed(read_tensors(checkpoint), _PREFIXES), checkpoint, unused=r"\.pooler\.")
    return network.eval()


def in_authors_layout(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return _renamed(tensors, [(ours, theirs) for theirs, ours in _PREFIXES])


def pretrained(design: Design, dropout: float) -> Network:
    """DETR's backbone and encoder, BERT's first layers, and a new matcher."""
    with torch.device("meta"):
        network = Network(design, dropout)
    _fill(network.image, _detr_tensors(), DETR[0])
    _fill(network.text, _bert_tensors(), BERT[0])
    network.match = type(network.match)(design, dropout)
    with torch.no_grad():
        # Learned from noise, positions would first have to find out which cells are neighbours.
        cells = sine_positions(torch.ones(1, design.cells, design.cells))[0]
        network.match.vl_pos_embed.weight[-len(cells) :] = cells
        # DETR's last level starts out reaching the joint encoder as it is.
        network.match.cross_module.vis_liner.weight.mul_(0.1)[:, -WIDTH:] += torch.eye(WIDTH)
        nn.init.eye_(network.match.visu_proj.weight)
    return network


def _detr_tensors() -> dict[str, Tensor]:
    tensors = {}
    for name, tensor in _download(*DETR).items():
        for pattern, replacement in _FROM_DETR:
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    for name in list(tensors):
        layer, is_query, kind = name.partition(".q_proj.")
        if is_query:
            tensors[f"{layer}.in_proj_{kind}"] = torch.cat(
                [tensors[f"{layer}.{x}_proj.{kind}"] for x in "qkv"]
            )
    return tensors


def _bert_tensors() -> dict[str, Tensor]:
    return {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in _download(*BERT).items()
    }


def _download(repo: str, revision: str) -> dict[str, Tensor]:
    needs = (("model.safetensors",),)
    path = hub.obtain(repo, revision, needs) / needs[0][0]
    try:
        return load_file(path)
    except Exception as error:
        raise WeightsError(f"Cannot read {path} as safetensors: {brief(error)}.") from error


def _fill(module: nn.Module, tensors: Mapping[str, Tensor], repo: str) -> None:
    try:
        module.load_state_dict({name: tensors[name].clone() for name in module.state_dict()}, assign=True)
    except (KeyError, RuntimeError) as error:
        raise WeightsError(f"{repo} does not hold the expected tensors ({brief(error)}).") from error


def _renamed(tensors: Mapping[str, Tensor], prefixes: Iterable[tuple[str, str]]) -> dict[str, Tensor]:
    def renamed(name: str) -> str:
        return next(new + name.removeprefix(old) for old, new in prefixes if name.startswith(old))

    return {renamed(name): tensor for name, tensor in tensors.items()}
