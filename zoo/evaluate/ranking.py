"""Average precision: from ranked hits and misses to COCO's 101-point curve."""

from dataclasses import dataclass

import numpy as np

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The predictions that count, by class and then by falling score, and the objects to be found."""

    classes: np.ndarray
    images: np.ndarray
    hits: np.ndarray
    """(IoUs, predictions), as is `judged`. One that is not judged is neither right nor wrong."""
    judged: np.ndarray
    object_classes: np.ndarray
    object_images: np.ndarray
    class_count: int

    def average_precisions(self, weights: np.ndarray) -> np.ndarray:
        """(IoUs, classes), with each image counted `weights` times. NaN for a class without objects."""
        totals = self._totals(weights)
        sums = []
        for level in range(len(self.hits)):
            classes, precisions, first, end = self._steps(level, weights, totals)
            sums.append(np.bincount(classes, precisions * (end - first), self.class_count))
        return np.where(totals > 0, np.array(sums) / len(RECALLS), np.nan)

    def curve(self, weights: np.ndarray) -> np.ndarray:
        """The precision at each of `RECALLS` and IoU 0.5, averaged over the classes."""
        totals = self._totals(weights)
        _, precisions, first, end = self._steps(0, weights, totals)
        changes = np.bincount(np.r_[first, end], np.r_[precisions, -precisions], len(RECALLS) + 1)
        return (changes.cumsum()[:-1] / np.count_nonzero(totals)).clip(0, 1)

    def _totals(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.object_classes, weights[self.object_images], self.class_count)

    def _steps(self, level: int, weights: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each hit: its class, the best precision from there on, and the span of `RECALLS` it reaches."""
        counts = weights[self.images]
        rows = np.flatnonzero(self.hits[level] & (counts > 0))
        classes = self.classes[rows]
        starts = np.searchsorted(classes, classes)
        seen = np.r_[0, np.cumsum(counts * self.judged[level])]
        right = np.r_[0, np.cumsum(counts[rows])]
        right = right[1:] - right[starts]
        precisions = right / (seen[rows + 1] - seen[np.searchsorted(self.classes, classes)])
        # The offset keeps one class's running maximum out of the next.
        precisions = np.maximum.accumulate((precisions - 2 * classes)[::-1])[::-1] + 2 * classes
        end = np.searchsorted(RECALLS, right / totals[classes], side="right")
        return (
            classes,
            precisions.clip(0, 1),
            np.where(starts == np.arange(len(rows)), 0, np.roll(end, 1)),
            end,
        )


def mean(values: np.ndarray) -> float:
    """Of those that exist. NaN if none does."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else float("nan")
