"""The image side, which never sees text: Swin, the deformable encoder, and the features for masks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.nn import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    DeformableAttention,
    Normalize,
    Shapes,
    cell_centres,
    cell_codes,
    flatten_maps,
)
from zoo.nn.swin import SWIN_TINY, Swin, pad_to_multiple
from zoo_openseed.sizes import PADDED_TO

WIDTH = 256
HEADS = 8
HIDDEN = 2048
STRIDES = (8, 16, 32, 64)
POINTS = 4
_DEPTH = 6
_GROUPS = 32


def _normed(channels: int, kernel: int, *, stride: int = 1, bias: bool = True) -> nn.Sequential:
    convolution = nn.Conv2d(channels, WIDTH, kernel, stride, padding=kernel // 2, bias=bias)
    return nn.Sequential(convolution, nn.GroupNorm(_GROUPS, WIDTH))


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn = DeformableAttention.sized(WIDTH, HEADS, len(STRIDES), POINTS)
        self.linear1, self.linear2 = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor, positions: Tensor, shapes: Shapes, centres: Tensor) -> Tensor:
        tokens = self.norm1(tokens + self.self_attn(tokens + positions, tokens, shapes, centres))
        return self.norm2(tokens + self.linear2(self.linear1(tokens).relu_()))


class ImageEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        with torch.device("cpu"):  # No checkpoint holds these constants.
            self.normalize = Normalize(IMAGENET_MEAN, IMAGENET_STD)
        self.backbone = Swin(SWIN_TINY)
        widths = self.backbone.widths[1:]
        self.input_proj = nn.ModuleList(
            [*(_normed(width, 1) for width in widths), _normed(widths[-1], 3, stride=2)]
        )
        self.level_embed = nn.Parameter(torch.empty(len(STRIDES), WIDTH))
        self.layers = nn.ModuleList(_Layer() for _ in range(_DEPTH))

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Swin's stride-4 map, and then the encoded levels, finest first. All have their channels last."""
        detail, *maps = self.backbone(pad_to_multiple(self.normalize(pixels), PADDED_TO))
        maps = [project(level) for project, level in zip(self.input_proj, [*maps, maps[-1]], strict=True)]
        shapes = [(level.shape[2], level.shape[3]) for level in maps]
        codes = [cell_codes(rows, columns, WIDTH, pixels.device) for rows, columns in shapes]
        positions = torch.cat([code + self.level_embed[level] for level, code in enumerate(codes)])[None]
        tokens, centres = flatten_maps(maps), cell_centres(shapes, pixels.device)[None]
        for layer in self.layers:
            tokens = layer(tokens, positions, shapes, centres)
        outputs, start = [detail.permute(0, 2, 3, 1)], 0
        for rows, columns in shapes:
            outputs.append(tokens[:, start : start + rows * columns].reshape(-1, rows, columns, WIDTH))
            start = start + rows * columns
        return tuple(outputs)


class MaskFeatures(nn.Module):
    """All but the last convolution, which `MaskHead` applies to the few queries instead of the many cells."""

    def __init__(self) -> None:
        super().__init__()
        self.adapter_1 = _normed(SWIN_TINY.width, 1, bias=False)
        self.layer_1 = _normed(WIDTH, 3, bias=False)

    def forward(self, detail: Tensor, finest: Tensor) -> tuple[Tensor]:
        """From the first two maps of `ImageEncoder` to (1, width, rows, columns) at stride 4."""
        enlarged = functional.interpolate(finest.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear")
        return (self.layer_1(self.adapter_1(detail.permute(0, 3, 1, 2)) + enlarged).relu_(),)


class MaskHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mask_features = nn.Conv2d(WIDTH, WIDTH, 1)

    def forward(self, embeddings: Tensor, features: Tensor) -> tuple[Tensor]:
        """From (N, width) mask embeddings and one image's `MaskFeatures` to logits (N, rows, columns)."""
        weight, bias = self.mask_features.parameters()
        logits = (embeddings @ weight.flatten(1)) @ features[0].flatten(1) + embeddings @ bias[:, None]
        return (logits.reshape(-1, features.shape[2], features.shape[3]),)
