"""Between the authors' layout, which trained folders keep too, and the network."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from zoo.nn import load_strictly, read_tensors
from zoo.plugin import Checkpoint
from zoo_pseudo_q.design import Design
from zoo_pseudo_q.network import Network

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


def load(checkpoint: Checkpoint, dropout: float = 0) -> Network:
    with torch.device("meta"):
        network = Network(Design.of(checkpoint.entry), dropout)
    load_strictly(network, _renamed(read_tensors(checkpoint), _PREFIXES), checkpoint, unused=r"\.pooler\.")
    return network.eval()


def in_authors_layout(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return _renamed(tensors, [(ours, theirs) for theirs, ours in _PREFIXES])


def _renamed(tensors: Mapping[str, Tensor], prefixes: Iterable[tuple[str, str]]) -> dict[str, Tensor]:
    def renamed(name: str) -> str:
        return next(new + name.removeprefix(old) for old, new in prefixes if name.startswith(old))

    return {renamed(name): tensor for name, tensor in tensors.items()}
