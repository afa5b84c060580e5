"""PyTorch blocks that several families share.

The backbones are imported from `zoo.nn.resnet` and `zoo.nn.swin`, because torchvision and timm load slowly.
"""

from zoo.anchors import Shapes
from zoo.nn.attention import Attention, DeformableAttention
from zoo.nn.boxes import anchor_logits, cell_centres, paired_overlaps, refine
from zoo.nn.fpn import FeaturePyramid
from zoo.nn.fusion import Fusion, FusionSide
from zoo.nn.phrases import PhraseTower, attend_along_paths, example_tree
from zoo.nn.pixels import IMAGENET_MEAN, IMAGENET_STD, Normalize, example_pixels
from zoo.nn.positions import box_codes, cell_codes, sine_code
from zoo.nn.pretrained import load_image_processor, load_network, load_tokenizer
from zoo.nn.tensors import example_features, example_tokens, flatten_maps, take_rows, unit_length
from zoo.nn.transformer import Encoder, PackedAttention
from zoo.nn.weights import load_strictly, read_tensors

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "Attention",
    "DeformableAttention",
    "Encoder",
    "FeaturePyramid",
    "Fusion",
    "FusionSide",
    "Normalize",
    "PackedAttention",
    "PhraseTower",
    "Shapes",
    "anchor_logits",
    "attend_along_paths",
    "box_codes",
    "cell_centres",
    "cell_codes",
    "example_features",
    "example_pixels",
    "example_tokens",
    "example_tree",
    "flatten_maps",
    "load_image_processor",
    "load_network",
    "load_strictly",
    "load_tokenizer",
    "paired_overlaps",
    "read_tensors",
    "refine",
    "sine_code",
    "take_rows",
    "unit_length",
]
