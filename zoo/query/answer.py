"""From the candidates of each pass to the detections that answer the queries."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from zoo.boxes import area, clip
from zoo.candidates import Candidates, Pairs
from zoo.model import Model, Size
from zoo.query.plan import Plan


def answer(
    model: Model, plan: Plan, passes: Sequence[Candidates], size: Size, threshold: float, top: int | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Boxes, scores and labels, best first."""
    copies = np.array([len(labels) for labels in plan.labels])
    parts, first = [], 0
    for candidates in passes:
        count = candidates.scores.shape[1]
        if plan.raw:
            pairs = model.raw_selection(candidates)
            pairs = replace(pairs, boxes=clip(pairs.boxes, size))[pairs.scores >= threshold]
        else:
            wanted = copies[first : first + count] > 0
            pairs = _best(candidates, wanted, size, threshold, top, model.checkpoint.entry.nms_iou)
        parts.append(replace(pairs, phrases=pairs.phrases + first))
        first += count
    pairs = Pairs.join(parts).best_first()
    pairs = pairs[copies[pairs.phrases] > 0][:top]
    labels = [label for phrase in pairs.phrases for label in plan.labels[phrase]]
    rows = np.repeat(np.arange(len(pairs)), copies[pairs.phrases])[:top]
    return pairs.boxes[rows], pairs.scores[rows], labels[:top]


def _best(
    candidates: Candidates, wanted: np.ndarray, size: Size, threshold: float, top: int | None, max_iou: float
) -> Pairs:
    boxes = clip(candidates.boxes, size)
    visible = area(boxes) > 0
    scores = candidates.scores
    if not (visible.all() and wanted.all()):
        scores = np.where(visible[:, None] & wanted, scores, np.float32(-1))
    usable = Candidates(boxes, scores)
    return _enough(lambda floor: usable.above(floor).without_duplicates(max_iou), scores, threshold, top)


def _enough(select: Callable[[float], Pairs], scores: np.ndarray, threshold: float, top: int | None) -> Pairs:
    """Only a better box can suppress another, so the top few are found without judging all the rest."""
    count = 4 * top if top else scores.size
    available = np.count_nonzero(scores >= threshold)
    while top and count < available:
        pairs = select(np.partition(scores, -count, axis=None)[-count])
        if len(pairs) >= top:
            return pairs
        count *= 4
    return select(threshold)
