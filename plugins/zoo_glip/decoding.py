"""From each cell's outputs to candidates, and the authors' choice among them.

Their boxes name the first and the last pixel inside, so a box is one pixel wider than x1 - x0.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from zoo.anchors import LAST_PIXEL, Shapes, move_anchors, square_anchors
from zoo.plugin import Candidates, Pairs, Size, clip

_ANCHOR_STRIDES = 8
_DELTA_UNITS = np.array([10, 10, 5, 5], np.float32)
_MIN_PROBABILITY = 0.05
_PAIRS_PER_LEVEL = 1000
_MAX_IOU = 0.6
_DETECTIONS = 100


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
    anchors = np.concatenate(square_anchors(shapes, [_ANCHOR_STRIDES]))
    return move_anchors(anchors, deltas / _DELTA_UNITS) - LAST_PIXEL


def authors_selection(candidates: Candidates) -> Pairs:
    cells: Cells = candidates.details
    rows, phrases = np.nonzero(cells.probabilities > _MIN_PROBABILITY)
    boxes = clip(cells.boxes, (cells.resized[0] - 1, cells.resized[1] - 1))
    outer_edges = boxes + LAST_PIXEL
    likely = replace(candidates, boxes=outer_edges).pairs(rows, phrases)

    level_ends = np.cumsum([math.prod(shape) for shape in cells.shapes])
    by_level = np.split(np.arange(len(rows)), np.searchsorted(rows, level_ends[:-1]))
    best = [level[np.argsort(-likely.scores[level], kind="stable")[:_PAIRS_PER_LEVEL]] for level in by_level]
    kept = likely[np.concatenate(best)].without_duplicates(_MAX_IOU)
    if len(kept) > _DETECTIONS:  # Those tied with the last one stay too.
        kept = kept[kept.scores >= np.sort(kept.scores)[-_DETECTIONS]]
    return replace(kept, boxes=cells.to_original(boxes[kept.rows]))
