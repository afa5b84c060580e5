"""Adaptive training sample selection (Zhang et al., 2020): which anchors answer for which box."""

from collections.abc import Sequence

import numpy as np

from zoo.anchors import move_anchors
from zoo.plugin import iou

UNMATCHED = -1

_CANDIDATES_PER_LEVEL = 18
# The authors measure from the middles of a box's outermost pixels.
_MARGIN = 0.5 + 0.01


def assign(levels: Sequence[np.ndarray], boxes: np.ndarray) -> np.ndarray:
    """For each anchor of all levels, the number of its box. A thin box may get no anchor."""
    anchors = np.concatenate(levels)
    starts = np.cumsum([0, *map(len, levels[:-1])])
    squares = move_anchors(anchors, np.zeros((1, 4), np.float32))
    matched, best = np.full(len(anchors), UNMATCHED), np.zeros(len(anchors), np.float32)
    for number, box in enumerate(boxes):
        x, y = (box[:2] + box[2:]) / 2
        distances = np.split((anchors[:, 0] - x) ** 2 + (anchors[:, 1] - y) ** 2, starts[1:])
        rows = np.concatenate([start + _nearest(part) for start, part in zip(starts, distances, strict=True)])
        overlaps, centres = iou(box[None], squares[rows])[0], anchors[rows, :2]
        inside = np.minimum(centres - box[:2], box[2:] - centres).min(axis=1) > _MARGIN
        won = inside & (overlaps >= overlaps.mean() + overlaps.std(ddof=1)) & (overlaps > best[rows])
        matched[rows[won]], best[rows[won]] = number, overlaps[won]
    return matched


def _nearest(distances: np.ndarray) -> np.ndarray:
    count = min(_CANDIDATES_PER_LEVEL, len(distances))
    return np.argpartition(distances, count - 1)[:count]
