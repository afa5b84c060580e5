"""A model's worst mistakes: where it was surest and wrong, and the largest things that it missed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.boxes import area, iou
from zoo.data import Sample
from zoo.evaluate.evaluation import Evaluation
from zoo.evaluate.found import passing
from zoo.evaluate.referring import Answers
from zoo.evaluate.scoring import Scores

_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Mistake:
    sample: Sample
    label: str
    remark: str
    weight: float
    """Mistakes of one kind are ranked by it."""
    wrong: np.ndarray | None
    """The model's box, or None for a miss."""
    right: np.ndarray
    """(N, 4): the labelled objects that the label names."""


def worst_mistakes(evaluations: Sequence[Evaluation]) -> list[Mistake]:
    """False detections, then misses: half of each, unless one kind runs out. An image has one of a kind."""
    false, missed = list[Mistake](), list[Mistake]()
    for evaluation in evaluations:
        scores = evaluation.scores
        if isinstance(scores, Answers):
            false += _worst(list(_wrong_answers(scores)))
        else:
            false += _worst(list(_false_detections(evaluation, scores)))
            missed += _worst(list(_misses(scores, evaluation.run.threshold)))
    false = _worst(false)[: _SHOWN - min(len(missed), _SHOWN // 2)]
    return false + _worst(missed)[: _SHOWN - len(false)]


def _worst(mistakes: list[Mistake]) -> list[Mistake]:
    by_image: dict[object, Mistake] = {}
    for mistake in sorted(mistakes, key=lambda mistake: -mistake.weight):
        by_image.setdefault(mistake.sample.path, mistake)
    return list(by_image.values())[:_SHOWN]


def _false_detections(evaluation: Evaluation, scores: Scores) -> Iterator[Mistake]:
    dataset = scores.dataset
    rows = np.flatnonzero(scores.judged & ~scores.matched & passing(scores.scores, evaluation.run.threshold))
    for row in np.sort(rows[np.unique(scores.images[rows], return_index=True)[1]])[:_SHOWN]:
        sample, number = dataset.samples[scores.images[row]], scores.classes[row]
        box = evaluation.run.found[scores.images[row]].boxes[scores.rows[row]]
        overlaps, same = iou(box[None], sample.boxes)[0], sample.classes == number
        shown = same & (overlaps > 0.1)
        if (overlaps[same] >= 0.5).any():
            remark = "the object was found already, or its outline differs"
        elif (overlaps >= 0.5).any():
            shown = overlaps == overlaps.max()
            remark = f"it is labelled {dataset.classes[sample.classes[overlaps.argmax()]]}"
        else:
            remark = "the box does not fit" if shown.any() else "no such object is labelled there"
        score = scores.scores[row]
        yield Mistake(
            sample,
            dataset.classes[number],
            f"Score {score:.2f}, but {remark}.",
            score,
            box,
            sample.boxes[shown],
        )


def _misses(scores: Scores, threshold: float) -> Iterator[Mistake]:
    for sample, missed in zip(scores.dataset.samples, scores.missed(threshold), strict=True):
        if missed.any():
            sizes = area(sample.boxes) * missed / (sample.width * sample.height)
            row = int(sizes.argmax())
            label = scores.dataset.classes[sample.classes[row]]
            yield Mistake(sample, label, "Missed.", sizes[row], None, sample.boxes[[row]])


def _wrong_answers(answers: Answers) -> Iterator[Mistake]:
    for row in np.flatnonzero(~answers.matched):
        item, score = answers.expressions[row], answers.scores[row]
        sample, right = answers.dataset.samples[answers.images[row]], np.reshape(item.box or [], (-1, 4))
        if not np.isneginf(score):
            remark = "The wrong box" if item.box else "Nothing matches this, yet it gave a box"
            remark += "." if np.isnan(score) else f", with score {score:.2f}."
            yield Mistake(sample, item.text, remark, float(np.nan_to_num(score)), answers.boxes[row], right)
        elif item.box:
            yield Mistake(sample, item.text, "No answer.", -1, None, right)
