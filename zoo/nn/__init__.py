"""PyTorch blocks that several families share."""

from zoo.nn.attention import Attention, DeformableAttention
from zoo.nn.boxes import anchor_logits, cell_centres, refine
from zoo.nn.pixels import Normalize, example_pixels
from zoo.nn.pretrained import load_image_processor, load_network, load_tokenizer
from zoo.nn.tensors import example_features, example_tokens, flatten_maps, take_rows, unit_length
from zoo.nn.weights import load_strictly, read_tensors

__all__ = [
    "Attention",
    "DeformableAttention",
    "Normalize",
    "anchor_logits",
    "cell_centres",
    "example_features",
    "example_pixels",
    "example_tokens",
    "flatten_maps",
    "load_image_processor",
    "load_network",
    "load_strictly",
    "load_tokenizer",
    "read_tensors",
    "refine",
    "take_rows",
    "unit_length",
]
