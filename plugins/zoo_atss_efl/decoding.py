"""From the stage's outputs to candidates, and the authors' choice among them."""

from dataclasses import dataclass, replace

import numpy as np

from zoo.anchors import LAST_PIXEL, move_anchors
from zoo.plugin import Candidates, Pairs, Size, clip
from zoo_atss_efl.design import Design, anchors_of

PAIRS_PER_LEVEL = 6000

_MAX_IOU = 0.5
_DETECTIONS = 300


@dataclass(frozen=True)
class _Details:
    last_pixel_boxes: np.ndarray
    level_ends: np.ndarray


def decode(
    rows: np.ndarray, deltas: np.ndarray, scores: np.ndarray, design: Design, size: Size
) -> Candidates:
    resized = design.resized(size)
    levels = anchors_of(design.padded(resized))
    ends = np.cumsum([min(len(level), PAIRS_PER_LEVEL) for level in levels])
    chosen = [level[part] for level, part in zip(levels, np.split(rows.astype(int), ends[:-1]), strict=True)]
    boxes = move_anchors(np.concatenate(chosen), deltas)
    to_original = np.divide(size * 2, resized * 2, dtype=np.float32)
    theirs = clip(boxes - LAST_PIXEL, (resized[0] - 1, resized[1] - 1))
    return Candidates(
        clip(boxes, resized) * to_original, scores, details=_Details(theirs * to_original, ends)
    )


def authors_selection(candidates: Candidates) -> Pairs:
    details: _Details = candidates.details
    theirs = replace(candidates, boxes=details.last_pixel_boxes)
    levels = np.split(np.arange(len(theirs.boxes)), details.level_ends[:-1])
    pairs = Pairs.join([_best_pairs(theirs, rows) for rows in levels]).best_first()
    # Only a better box can suppress another, so most pairs need not be judged.
    count = 4 * _DETECTIONS
    while len(kept := pairs[:count].without_duplicates(_MAX_IOU)) < _DETECTIONS and count < len(pairs):
        count *= 4
    return kept.best_first()[:_DETECTIONS]


def _best_pairs(candidates: Candidates, rows: np.ndarray) -> Pairs:
    """As many pairs as there are rows, which are adjacent."""
    scores = candidates.scores[rows[0] : rows[-1] + 1].ravel()
    # Each row has a score that reaches this floor, so enough do, and the many below it need no sorting.
    places = np.flatnonzero(scores >= scores.reshape(len(rows), -1).max(axis=1).min())
    places = places[np.argpartition(scores[places], -len(rows))[-len(rows) :]]
    row, column = np.divmod(places, candidates.scores.shape[1])
    return candidates.pairs(rows[row], column)
