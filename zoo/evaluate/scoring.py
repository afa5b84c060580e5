"""The measures of detection: COCO's AP, LVIS's, NMS-AP, and precision and recall at a threshold."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zoo.data import DataError, Dataset
from zoo.errors import UsageError
from zoo.evaluate.found import Found, passing
from zoo.evaluate.matching import Pool, places_within
from zoo.evaluate.ranking import Ranking, mean

MOST_DETECTIONS = {"coco": 100, "nms-ap": 100, "lvis": 300}
"""For each image and class; under LVIS's rules, for each image."""
_SIZES = {"APs": (0, 32**2), "APm": (32**2, 96**2), "APl": (96**2, 1e10)}
_ANY_SIZE = (-np.inf, np.inf)


def usual_metric(dataset: Dataset) -> str:
    if dataset.is_referring:
        return "referring"
    if any(sample.absent is not None for sample in dataset.samples):
        return "lvis"
    return "nms-ap" if any(sample.asked is not None for sample in dataset.samples) else "coco"


def checked_metric(dataset: Dataset, metric: str | None, masks: bool = False) -> str:
    """The metric to use. It is refused if the data set lacks what it needs."""
    usual = usual_metric(dataset)
    metric = metric or usual
    if metric not in (*MOST_DETECTIONS, "referring"):
        raise UsageError(f"The metric {metric!r} is unknown. Choose coco, lvis, nms-ap or referring.")
    if (metric == "referring") != (usual == "referring"):
        holds = "referring expressions" if usual == "referring" else "no referring expressions"
        raise UsageError(f"{dataset.path} has {holds}, so the metric {metric} does not apply. Use {usual}.")
    if metric == "lvis" and usual != "lvis":
        raise UsageError(
            f"The metric lvis needs 'neg_category_ids', which the images of {dataset.path} lack."
        )
    if masks and not any(any(sample.shapes) for sample in dataset.samples):
        raise UsageError(f"{dataset.path} has no masks to measure against.")
    if metric != "referring" and all(sample.ignored.all() for sample in dataset.samples):
        raise DataError(
            f"{dataset.path} has no labelled objects in these images, so there is nothing to measure."
        )
    return metric


def score(
    dataset: Dataset, found: Sequence[Found], metric: str | None = None, *, masks: bool = False
) -> "Scores":
    """`found` has the predictions for each sample. With `masks`, overlaps are those of masks."""
    if (metric := checked_metric(dataset, metric, masks)) == "referring":
        raise UsageError("Referring expressions are scored by zoo.evaluate.referring.")
    if len(found) != len(dataset):
        raise UsageError(
            f"There are predictions for {len(found)} images, and the data set has {len(dataset)}."
        )
    if masks and any(len(one) != len(one.masks or ()) for one in found):
        raise UsageError("Mask AP needs a mask for every prediction.")
    return Scores(dataset, Pool.of(dataset, found, masks), metric)


def rates(right: float, reported: float, objects: float) -> dict[str, float]:
    return {
        "precision": float(right / reported) if reported else 0.0,
        "recall": float(right / objects) if objects else 0.0,
        "F1": float(2 * right / (reported + objects)) if right else 0.0,
    }


class _Outcome(NamedTuple):
    matches: np.ndarray
    """(IoUs, predictions), as are `hits` and `judged`: the object that each takes, or -1."""
    hits: np.ndarray
    judged: np.ndarray
    wanted: np.ndarray
    """For each object, whether it had to be found."""


class Scores:
    """Predictions matched to a data set's objects. Its arrays have a row for each prediction, best first."""

    def __init__(self, dataset: Dataset, pool: Pool, metric: str) -> None:
        self.dataset, self.metric, self._pool = dataset, metric, pool
        self.images, self.rows, self.classes, self.scores = pool.images, pool.rows, pool.classes, pool.scores
        self._everything = np.ones(len(pool.scores), bool)
        self._once = np.ones(len(dataset), np.intp)
        self._unverified = self._not_looked_for() if metric == "lvis" else ~self._everything
        self._outcome = self._judge(self._everything, _ANY_SIZE)
        self.matched: np.ndarray = self._outcome.hits[0]
        """Whether it found an object, at IoU 0.5."""
        self.judged: np.ndarray = self._outcome.judged[0]
        """False if it is neither right nor wrong, as on a crowd."""

    def summary(self, threshold: float = 0, weights: np.ndarray | None = None) -> dict[str, float]:
        """The figures of `zoo eval --json`. Each image counts `weights` times, for resampling."""
        weights = self._once if weights is None else weights
        precisions = self._ranking.average_precisions(weights)
        figures = {"AP": mean(precisions), "AP50": mean(precisions[0]), "AP75": mean(precisions[5])}
        if self.metric == "lvis" and self.dataset.frequencies:
            groups = np.array(self.dataset.frequencies)
            figures |= {f"AP{group}": mean(precisions[:, groups == group]) for group in "rcf"}
        if self.metric == "nms-ap":
            figures["NMS-AP"] = mean(self._suppressed.average_precisions(weights))
        return _existing(figures) | self.at(threshold, weights)

    def at(self, threshold: float, weights: np.ndarray | None = None) -> dict[str, float]:
        """Precision, recall and F1 at IoU 0.5, over all objects alike."""
        return rates(*self._counts(threshold, self._once if weights is None else weights).sum(axis=1))

    def per_class(self, threshold: float = 0) -> dict[str, dict[str, Any]]:
        """For the classes that have an object or a reported prediction."""
        precisions = self._ranking.average_precisions(self._once)
        columns = {"AP": precisions.mean(axis=0), "AP50": precisions[0], "AP75": precisions[5]}
        if self.metric == "nms-ap":
            columns["NMS-AP"] = self._suppressed.average_precisions(self._once).mean(axis=0)
        counts = self._counts(threshold, self._once)
        return {
            self.dataset.classes[n]: {"objects": int(counts[2, n])}
            | _existing({name: float(values[n]) for name, values in columns.items()})
            | rates(*counts[:, n])
            for n in np.flatnonzero(counts.any(axis=0))
        }

    def by_size(self) -> dict[str, float]:
        """AP of small, medium and large objects: under 32 x 32 pixels, up to 96 x 96, and over."""
        rankings = {
            name: self._rank(self._everything, self._judge(self._everything, span))
            for name, span in _SIZES.items()
        }
        return _existing({name: mean(one.average_precisions(self._once)) for name, one in rankings.items()})

    def curve(self) -> np.ndarray:
        """Precision at IoU 0.5 for recalls of 0, 0.01, ... 1, averaged over the classes."""
        return self._ranking.curve(self._once)

    def best_threshold(self) -> float:
        """The threshold with the highest F1, halfway between the last score it keeps and the next."""
        scores, right = self.scores[self.judged], self.matched[self.judged].cumsum()
        if not right.any():
            return 0.0
        f1 = right / (np.arange(1, len(right) + 1) + np.count_nonzero(~self._pool.objects.ignored))
        best = np.where(np.diff(scores, append=-np.inf) < 0, f1, 0).argmax()
        return float(np.float32(scores[best : best + 2].mean()))

    def missed(self, threshold: float) -> list[np.ndarray]:
        """For each sample, which of its boxes no reported prediction found."""
        missed = ~self._pool.objects.ignored
        missed[self._outcome.matches[0, self.matched & passing(self.scores, threshold)]] = False
        return np.split(missed, np.cumsum([len(sample.boxes) for sample in self.dataset.samples])[:-1])

    @cached_property
    def _ranking(self) -> Ranking:
        return self._rank(self._everything, self._outcome)

    @cached_property
    def _suppressed(self) -> Ranking:
        survivors = self._pool.survivors()
        return self._rank(survivors, self._judge(survivors, _ANY_SIZE))

    def _judge(self, entered: np.ndarray, span: tuple[float, float]) -> _Outcome:
        pool, (low, high) = self._pool, span
        ignored = pool.objects.ignored | (pool.objects.areas < low) | (pool.objects.areas > high)
        matches = pool.match(entered, ignored)
        hits = np.append(~ignored, False)[matches]
        excused = self._unverified | (pool.areas < low) | (pool.areas > high)
        return _Outcome(matches, hits, hits | ((matches < 0) & ~excused), ~ignored)

    def _rank(self, entered: np.ndarray, outcome: _Outcome) -> Ranking:
        if np.isnan(self.scores).any():
            raise UsageError("These predictions have no confidence scores, so they have no AP.")
        pool, (_, hits, judged, wanted) = self._pool, outcome
        rows = np.flatnonzero(entered)
        # Matching goes by score, so the predictions past the limit have not disturbed those within it.
        groups = pool.images if self.metric == "lvis" else pool.groups
        rows = rows[places_within(groups[rows]) < MOST_DETECTIONS[self.metric]]
        rows = rows[np.argsort(pool.classes[rows], kind="stable")]
        objects = pool.objects.classes[wanted], pool.objects.images[wanted]
        hits, judged = hits.take(rows, axis=1), judged.take(rows, axis=1)
        return Ranking(
            pool.classes[rows], pool.images[rows], hits, judged, *objects, len(self.dataset.classes)
        )

    def _counts(self, threshold: float, weights: np.ndarray) -> np.ndarray:
        """(3, classes): right predictions, reported predictions, and objects."""
        reported, objects = passing(self.scores, threshold) & self.judged, self._pool.objects
        parts = (self, reported & self.matched), (self, reported), (objects, ~objects.ignored)
        count = len(self.dataset.classes)
        return np.array(
            [np.bincount(of.classes[rows], weights[of.images[rows]], count) for of, rows in parts]
        )

    def _not_looked_for(self) -> np.ndarray:
        """LVIS holds a stray prediction against a model only where every object of its class is labelled."""
        count = len(self.dataset.classes)
        verified = [
            position * count + number
            for position, sample in enumerate(self.dataset.samples)
            for number in ({*sample.classes.tolist(), *(sample.absent or ())} - sample.incomplete)
        ]
        return ~np.isin(self.images * count + self.classes, verified)


def _existing(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if not np.isnan(value)}
