"""Swin Transformer (Liu et al., 2021) as detectors use it, under the tensor names of its authors.

The layers are timm's. Its blocks are not, because they shift before padding and these pad before shifting.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from timm.layers import Mlp
from timm.models.swin_transformer import PatchMerging, WindowAttention, get_relative_position_index
from torch import Tensor, nn
from torch.nn import functional

SWIN_UNUSED = r"\.relative_position_index$"
"""Finds the names of a checkpoint's tensors that are computed here."""

_PATCH = 4
_HEAD_WIDTH = 32
_APART = -100.0


@dataclass(frozen=True)
class SwinSize:
    width: int
    depths: tuple[int, ...]
    window: int


SWIN_TINY = SwinSize(width=96, depths=(2, 2, 6, 2), window=7)
SWIN_LARGE = SwinSize(width=192, depths=(2, 2, 18, 2), window=12)


class Swin(nn.Module):
    """It may be built on the meta device, and one trace serves every image size."""

    def __init__(self, size: SwinSize, outputs: Sequence[int] = (0, 1, 2, 3)) -> None:
        """`outputs` numbers the stages whose maps are wanted. Stage n has a stride of 4 * 2**n."""
        super().__init__()
        self.outputs = tuple(outputs)
        self.widths = [size.width * 2**number for number in outputs]
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(3, size.width, _PATCH, _PATCH), "norm": nn.LayerNorm(size.width)}
        )
        self.layers = nn.ModuleList(
            _Stage(size.width * 2**number, depth, size.window, last=number == len(size.depths) - 1)
            for number, depth in enumerate(size.depths)
        )
        for number, width in zip(outputs, self.widths, strict=True):
            self.add_module(f"norm{number}", nn.LayerNorm(width))

    def forward(self, image: Tensor) -> list[Tensor]:
        """Normalised (batch, 3, height, width) to maps of (batch, channels, rows, columns), finest first."""
        cells = self.patch_embed["proj"](pad_to_multiple(image, _PATCH)).permute(0, 2, 3, 1)
        cells = self.patch_embed["norm"](cells)
        maps = []
        for number, stage in enumerate(self.layers):
            output, cells = stage(cells)
            if number in self.outputs:
                maps.append(self.get_submodule(f"norm{number}")(output).permute(0, 3, 1, 2))
        return maps


def pad_to_multiple(image: Tensor, step: int) -> Tensor:
    """Add zeros to the right of and below (..., height, width)."""
    height, width = image.shape[-2:]
    return functional.pad(image, (0, _shortfall(width, step), 0, _shortfall(height, step)))


def _shortfall(length: int, step: int) -> int:
    return (step - length % step) % step


class _Stage(nn.Module):
    def __init__(self, width: int, depth: int, window: int, *, last: bool) -> None:
        super().__init__()
        self.window, self.shift = window, window // 2
        self.blocks = nn.ModuleList(_Block(width, window, self.shift * (n % 2)) for n in range(depth))
        self.downsample = nn.Identity() if last else PatchMerging(width)

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """From (batch, rows, columns, channels) to the stage's output and the next one's input."""
        seams = self._seams(cells)
        for block in self.blocks:
            cells = block(cells, seams)
        return cells, self.downsample(cells)

    def _seams(self, cells: Tensor) -> Tensor:
        """(windows, cells, cells): keeps apart the cells that only the cyclic shift brought together."""
        lengths = [length + _shortfall(length, self.window) for length in cells.shape[1:3]]
        down, across = (
            (torch.arange(length, device=cells.device) >= length - self.shift).float() for length in lengths
        )
        regions = _to_windows((2 * down[:, None] + across)[None, :, :, None], self.window)
        return (regions != regions.transpose(1, 2)).float() * _APART


class _Block(nn.Module):
    def __init__(self, width: int, window: int, shift: int) -> None:
        super().__init__()
        self.window, self.shift = window, shift
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = WindowAttention(width, width // _HEAD_WIDTH, window_size=window)
        self.attn.fused_attn = True
        with torch.device("cpu"):
            self.attn.relative_position_index = get_relative_position_index(window, window)
        self.mlp = Mlp(width, 4 * width)

    def forward(self, cells: Tensor, seams: Tensor) -> Tensor:
        window, shift = self.window, self.shift
        rows, columns = cells.shape[1:3]
        padding = (0, 0, 0, _shortfall(columns, window), 0, _shortfall(rows, window))
        grid = functional.pad(self.norm1(cells), padding)
        if shift:
            grid = grid.roll((-shift, -shift), (1, 2))
        grid = _from_windows(self.attn(_to_windows(grid, window), seams if shift else None), window, grid)
        if shift:
            grid = grid.roll((shift, shift), (1, 2))
        cells = cells + grid[:, :rows, :columns]
        return cells + self.mlp(self.norm2(cells))


def _to_windows(grid: Tensor, window: int) -> Tensor:
    """(batch, rows, columns, channels) to (batch * windows, cells, channels)."""
    columns, channels = grid.shape[2:]
    tiles = grid.reshape(-1, window, columns // window, window, channels)
    return tiles.transpose(1, 2).reshape(-1, window * window, channels)


def _from_windows(windows: Tensor, window: int, like: Tensor) -> Tensor:
    batch, rows, columns, channels = like.shape
    tiles = windows.reshape(-1, columns // window, window, window, channels)
    return tiles.transpose(1, 2).reshape(batch, rows, columns, channels)
