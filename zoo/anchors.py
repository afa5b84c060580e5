"""Square anchors on a feature pyramid, and boxes relative to them, as in ATSS (Zhang et al., 2020)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

STRIDES = (8, 16, 32, 64, 128)
LAST_PIXEL = np.array([0, 0, 1, 1], np.float32)
"""Less this, a box names the last pixel inside it, as in the code of those years, and not its outer edge."""

_MAX_GROWTH = math.log(1000 / 16)

Shapes = Sequence[Sequence[int]]
"""(rows, columns) of each level."""


def square_anchors(shapes: Shapes, sides: Sequence[int]) -> list[np.ndarray]:
    """For each level, (N, 3) as x, y and side, by row, column and side. `sides` are strides."""
    levels = []
    for stride, (rows, columns) in zip(STRIDES, shapes, strict=True):
        y, x, side = np.meshgrid(np.arange(rows) + 0.5, np.arange(columns) + 0.5, sides, indexing="ij")
        levels.append(np.stack([x, y, side], axis=-1, dtype=np.float32).reshape(-1, 3) * stride)
    return levels


def move_anchors(anchors: Any, deltas: Any, library: Any = np) -> Any:
    """Boxes `[x0, y0, x1, y1]` from (N, 4) shifts, in sides, and logarithms of growth.

    For tensors, `library` is `torch`.
    """
    centres = anchors[:, :2] + anchors[:, 2:] * deltas[:, :2]
    reach = anchors[:, 2:] * library.exp(deltas[:, 2:].clip(max=_MAX_GROWTH)) / 2
    return library.concatenate([centres - reach, centres + reach], axis=1)
