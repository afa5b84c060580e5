"""A new network, from DETR and BERT."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from zoo import WeightsError
from zoo.plugin import brief
from zoo.train import pretrained_tensors
from zoo_pseudo_q.design import Design
from zoo_pseudo_q.network import WIDTH, Matcher, Network, sine_positions

DETR = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
BERT = "google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594"

_FROM_DETR = (
    (r"^model\.(backbone\.conv_encoder\.model\.)?", lambda found: "backbone." if found[1] else ""),
    ("input_projection", "input_proj"),
    (r"\.fc(\d)", r".linear\1"),
    ("self_attn_layer_norm", "norm1"),
    ("final_layer_norm", "norm2"),
)


def pretrained(design: Design, dropout: float) -> Network:
    """DETR's backbone and encoder, BERT's first layers, and a new matcher."""
    with torch.device("meta"):
        network = Network(design, dropout)
    _fill(network.image, _detr_tensors(), DETR[0])
    _fill(network.text, _bert_tensors(), BERT[0])
    network.match = Matcher(design, dropout)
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
    for name, tensor in pretrained_tensors(*DETR).items():
        for pattern, replacement in _FROM_DETR:
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    for name in list(tensors):
        layer, is_query, kind = name.partition(".q_proj.")
        if is_query:
            parts = [tensors[f"{layer}.{letter}_proj.{kind}"] for letter in "qkv"]
            tensors[f"{layer}.in_proj_{kind}"] = torch.cat(parts)
    return tensors


def _bert_tensors() -> dict[str, Tensor]:
    return {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in pretrained_tensors(*BERT).items()
    }


def _fill(module: nn.Module, tensors: Mapping[str, Tensor], repo: str) -> None:
    try:
        module.load_state_dict({name: tensors[name].clone() for name in module.state_dict()}, assign=True)
    except (KeyError, RuntimeError) as error:
        raise WeightsError(f"{repo} does not hold the expected tensors ({brief(error)}).") from error
