"""From each cell's outputs to candidates, and the authors' choice among them.

Their boxes name the first and the last pixel inside, so a box is one pixel wider than x1 - x0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo.boxes import clip
from zoo.plugin import Candidates, Pairs, Size

STRIDES = (8, 16, 32, 64, 128)

_ANCHOR_STRIDES = 8
_MAX_GROWTH = math.log(1000 / 16)
_MIN_PROBABILITY = 0.05
_PAIRS_PER_LEVEL = 1000
_MAX_IOU = 0.6
_DETECTIONS = 100

Shapes = Sequence[Sequence[int]]
"""(rows, columns) of each level."""


@dataclass(frozen=True)
class Cells:
    """What the network says of one image, level by level and row by row."""

    boxes: np.ndarray
    """(cells, 4) in pixels of the resized image."""
    centerness: np.ndarray
    """(cells, 1)"""
    probabilities: np.ndarray
    """(cells, phrases)"""
    shapes: Shapes
    resized: Size
    original: Size

    def candidates(self) -> Candidates:
        boxes = clip(self.boxes, self.resized)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])
        scores = np.sqrt(self.probabilities * self.centerness)
        return Candidates(self.to_original(boxes), scores, details=self)

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * np.divide(self.original * 2, self.resized * 2, dtype=np.float32)


def decode_boxes(deltas: np.ndarray, shapes: Shapes) -> np.ndarray:
    """Move and scale each cell's one square anchor."""
    anchors = []
    for stride, (rows, columns) in zip(STRIDES, shapes, strict=True):
        y, x = np.indices((rows, columns)).reshape(2, -1) * stride + (stride - 1) / 2
        anchors.append(np.stack([x, y, np.full_like(x, _ANCHOR_STRIDES * stride)], axis=1))
    middles, sides = np.split(np.concatenate(anchors, dtype=np.float32), [2], axis=1)
    centres = middles + sides * deltas[:, :2] / 10
    reach = (sides * np.exp(np.minimum(deltas[:, 2:] / 5, _MAX_GROWTH)) - 1) / 2
    return np.concatenate([centres - reach, centres + reach], axis=1)


def authors_selection(candidates: Candidates) -> Pairs:
    cells: Cells = candidates.details
    rows, phrases = np.nonzero(cells.probabilities > _MIN_PROBABILITY)
    boxes = clip(cells.boxes, (cells.resized[0] - 1, cells.resized[1] - 1))
    outer_edges = boxes + np.array([0, 0, 1, 1], np.float32)
    likely = replace(candidates, boxes=outer_edges).pairs(rows, phrases)

    level_ends = np.cumsum([math.prod(shape) for shape in cells.shapes])
    by_level = np.split(np.arange(len(rows)), np.searchsorted(rows, level_ends[:-1]))
    best = [level[np.argsort(-likely.scores[level], kind="stable")[:_PAIRS_PER_LEVEL]] for level in by_level]
    kept = likely[np.concatenate(best)].without_duplicates(_MAX_IOU)
    if len(kept) > _DETECTIONS:  # Those tied with the last one stay too.
        kept = kept[kept.scores >= np.sort(kept.scores)[-_DETECTIONS]]
    return replace(kept, boxes=cells.to_original(boxes[kept.rows]))
