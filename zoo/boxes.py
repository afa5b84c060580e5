"""Geometry on arrays of `[x0, y0, x1, y1]` boxes."""

from typing import Any

import numpy as np

_BLOCK = 256


def corners(centred: Any, size: tuple[float, float]) -> Any:
    """From (centre x, centre y, width, height), as fractions of a (width, height) frame, to its pixels.

    Takes an array or a tensor, and gives float32 of the same kind.
    """
    is_array = isinstance(centred, np.ndarray)
    boxes = centred.astype(np.float32) if is_array else centred.float().clone()
    boxes[..., :2] -= boxes[..., 2:] / 2
    boxes[..., 2:] += boxes[..., :2]
    boxes[..., 0::2] *= size[0]
    boxes[..., 1::2] *= size[1]
    return boxes


def fit_short_side(size: tuple[int, int], short: int, longest: int) -> tuple[int, int]:
    """DETR's resize: the short side to `short`, or to less if the long one would pass `longest`."""
    low, high = sorted(size)
    if high / low * short > longest:
        short = round(longest * low / high)
    # A strip so thin that its short side rounds to nothing keeps one pixel, and the cap on the other.
    fitted = (short, int(short * high / low)) if short else (1, longest)
    return fitted if size[0] < size[1] else (fitted[1], fitted[0])


def clip(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.clip(boxes, 0, np.array(size * 2, boxes.dtype))


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of (N, 4) with (M, 4) boxes, as (N, M)."""
    shared = _intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second) - shared, 1e-12)


def containment(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How much of each of the first boxes lies in each of the second, as (N, M)."""
    return _intersection(first, second) / np.maximum(area(first)[:, None], 1e-12)


def _intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    width = np.minimum(first[:, 2:3], second[:, 2]) - np.maximum(first[:, 0:1], second[:, 0])
    height = np.minimum(first[:, 3:4], second[:, 3]) - np.maximum(first[:, 1:2], second[:, 1])
    return width.clip(min=0) * height.clip(min=0)


def non_maximum_suppression(boxes: np.ndarray, max_iou: float) -> np.ndarray:
    """Which of the boxes, given best first, overlap no better surviving box by more than `max_iou`."""
    alive = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _BLOCK):  # Blocks keep the overlap matrix small.
        rows = start + np.flatnonzero(alive[start : start + _BLOCK])
        for row, apart in zip(rows, iou(boxes[rows], boxes[start:]) <= max_iou, strict=True):
            if alive[row]:
                alive[row + 1 :] &= apart[row + 1 - start :]
    return alive
