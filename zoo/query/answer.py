"""From the candidates of each pass to the detections that answer the queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from zoo.boxes import area, clip
from zoo.candidates import Candidates, Pairs
from zoo.errors import PluginError
from zoo.masks import Masks
from zoo.model import Model, Size
from zoo.query.plan import Plan


@dataclass(frozen=True)
class Selection:
    """Best first."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: list[str]
    passes: np.ndarray
    rows: np.ndarray
    """With `passes`, which candidate each detection was."""


def answer(
    model: Model, plan: Plan, passes: Sequence[Candidates], size: Size, threshold: float, top: int | None
) -> Selection:
    copies = np.array([len(labels) for labels in plan.labels])
    starts = np.cumsum([0, *(candidates.scores.shape[1] for candidates in passes)])
    max_iou, parts = model.checkpoint.entry.nms_iou, []
    for candidates, (first, end) in zip(passes, pairwise(starts), strict=True):
        if plan.raw:
            pairs = model.raw_selection(candidates)
            pairs = replace(pairs, boxes=clip(pairs.boxes, size))[pairs.scores >= threshold]
        else:
            pairs = _best(candidates, copies[first:end] > 0, size, threshold, top, max_iou)
        parts.append(replace(pairs, phrases=pairs.phrases + first))
    pairs = Pairs.join(parts).best_first()
    pairs = pairs[copies[pairs.phrases] > 0][:top]
    labels = [label for phrase in pairs.phrases for label in plan.labels[phrase]]
    pairs = pairs[np.repeat(np.arange(len(pairs)), copies[pairs.phrases])[:top]]
    numbers = np.searchsorted(starts, pairs.phrases, side="right") - 1
    return Selection(pairs.boxes, pairs.scores, labels[:top], numbers, pairs.rows)


def masks_of(chosen: Selection, passes: Sequence[Candidates], size: Size) -> Masks:
    """Each candidate's mask is made once, and is run-length encoded before the next is made."""
    runs: dict[tuple[int, int], np.ndarray] = {}
    for number in np.unique(chosen.passes):
        rows, make = np.unique(chosen.rows[chosen.passes == number]), passes[number].masks
        if make is None:
            raise PluginError("The model declares masks, so its Candidates must have `masks`.")
        try:
            runs.update(
                zip(((number, row) for row in rows), Masks.encode(make(rows, size), *size).runs, strict=True)
            )
        except ValueError as error:
            raise PluginError(f"Candidates.masks must give one mask for each row: {error}.") from error
    return Masks([runs[key] for key in zip(chosen.passes, chosen.rows, strict=True)], *size)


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
