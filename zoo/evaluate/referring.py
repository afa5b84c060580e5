"""Referring expressions: is the best box the right one?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.boxes import iou
from zoo.data import Dataset
from zoo.evaluate.found import Found, passing
from zoo.evaluate.ranking import Ranking
from zoo.evaluate.scoring import rates


class Answers:
    """The best prediction for each expression. Its arrays have a row for each, in the data set's order.

    An expression that matches nothing has no right box. It stays out of Acc@0.5, and costs precision
    if it is answered.
    """

    metric = "referring"

    def __init__(self, dataset: Dataset, found: Sequence[Found]) -> None:
        self.dataset = dataset
        self.expressions = [item for sample in dataset.samples for item in sample.expressions]
        self.images = np.repeat(
            np.arange(len(dataset)), [len(sample.expressions) for sample in dataset.samples]
        )
        best = [
            _best(one[one.classes == position])
            for sample, one in zip(dataset.samples, found, strict=True)
            for position in range(len(sample.expressions))
        ]
        self.boxes = np.array([box for box, _ in best]).reshape(-1, 4)
        self.scores = np.array([score for _, score in best])
        """Minus infinity where there is no answer."""
        self.present = np.array([item.box is not None for item in self.expressions], bool)
        pairs = zip(self.boxes, self.expressions, strict=True)
        overlaps = [iou(box[None], np.array([item.box or (0, 0, 0, 0)])).item() for box, item in pairs]
        self.matched = np.array(overlaps) >= 0.5

    def summary(self, threshold: float = 0, weights: np.ndarray | None = None) -> dict[str, float]:
        """Each image counts `weights` times, for resampling."""
        return self._figures(
            threshold, np.ones(len(self.images)) if weights is None else weights[self.images]
        )

    def per_class(self, threshold: float = 0) -> dict[str, dict[str, Any]]:
        """By the expressions' `source`."""
        sources = np.array([item.source for item in self.expressions])
        return {
            source: {"objects": int(self.present[sources == source].sum())}
            | self._figures(threshold, sources == source)
            for source in sorted(set(sources.tolist()) - {""})
        }

    def rejections(self, threshold: float) -> tuple[int, int]:
        """Of the expressions that match nothing: how many got no answer, and how many there are."""
        return int((~self.present & ~passing(self.scores, threshold)).sum()), int((~self.present).sum())

    def curve(self) -> np.ndarray:
        """Precision for recalls of 0, 0.01, ... 1, as the threshold falls."""
        rows = np.lexsort((self.matched, -np.nan_to_num(self.scores)))
        zeros, wanted = np.zeros(len(rows), np.intp), self.images[self.present]
        hits, judged = self.matched[None, rows], ~np.isneginf(self.scores[None, rows])
        ranking = Ranking(zeros, self.images[rows], hits, judged, np.zeros_like(wanted), wanted, 1)
        return ranking.curve(np.ones(len(self.dataset), np.intp))

    def _figures(self, threshold: float, counts: np.ndarray) -> dict[str, float]:
        reported, objects = passing(self.scores, threshold), counts[self.present].sum()
        accuracy = {"Acc@0.5": float(counts[self.matched].sum() / objects)} if objects else {}
        return accuracy | rates(counts[reported & self.matched].sum(), counts[reported].sum(), objects)


def _best(found: Found) -> tuple[np.ndarray, float]:
    if not len(found):
        return np.zeros(4), -np.inf
    row = np.lexsort((*found.boxes.T, -np.nan_to_num(found.scores)))[0]
    return found.boxes[row], found.scores[row]
