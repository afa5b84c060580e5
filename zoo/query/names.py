"""Answering the queries that go to the model whole, all of a pass at once."""

import numpy as np

from zoo.candidates import Candidates, Pairs
from zoo.catalogue import Entry
from zoo.query.calibrating import chance, exclude_each_other, lowest_score
from zoo.query.evidence import Evidence
from zoo.query.judging import Judge
from zoo.query.reading import plain


class Names:
    """The phrases of `Pairs` here are columns of the one pass."""

    def __init__(self, entry: Entry, evidence: Evidence, number: int, judge: Judge) -> None:
        self.entry, self.number, self.judge = entry, number, judge
        self.labels = evidence.plan.labels[evidence.starts[number] : evidence.starts[number + 1]]
        wanted, visible = np.array([bool(labels) for labels in self.labels]), evidence.visible(number)
        scores = evidence.passes[number].scores
        if not (visible.all() and wanted.all()):
            scores = np.where(visible[:, None] & wanted, scores, np.float32(-1))
        self.candidates = Candidates(evidence.boxes[number], scores)

    def best(self, threshold: float, top: int | None) -> Pairs:
        """Only a better box can suppress another, so the top few are found without judging all the rest."""
        calibration, scores = self.entry.calibration, self.candidates.scores
        lowest = lowest_score(calibration, threshold)
        count = 4 * (top or 0)
        while top and count < np.count_nonzero(scores >= lowest):
            floor = np.partition(scores, -count, axis=None)[-count]
            pairs = self._above(floor, max(threshold, float(chance(calibration, floor))))
            if len(pairs) >= top:
                return pairs
            count *= 4
        return self._above(lowest, threshold)

    def chances(self, pairs: Pairs) -> np.ndarray:
        if not (calibration := self.entry.calibration) or not len(pairs):
            return pairs.scores
        scores, winners = self.candidates.scores, self.winners(pairs)
        columns, places = np.unique(pairs.phrases, return_inverse=True)
        rivals = np.where(winners < 0, 0, scores[pairs.rows, winners])
        best = scores[:, columns].max(axis=0)[places]
        around = self.judge.evidence.circumstances(self.number, pairs.rows)
        return chance(calibration, pairs.scores, best=best, rivals=rivals, **around)

    def winners(self, pairs: Pairs) -> np.ndarray:
        """For each pair: the column of another query that takes its box, or -1."""
        if not self.entry.calibration or not self.entry.calibration.contest or len(self.labels) < 2:
            return np.full(len(pairs), -1)
        rows, places = np.unique(pairs.rows, return_inverse=True)
        winners = self.candidates.scores[rows].argmax(axis=1)[places]
        duels, places = np.unique(pairs.phrases * len(self.labels) + winners, return_inverse=True)
        exclusive = np.array(
            [
                exclude_each_other(self.labels[loser][0], self.labels[winner][0])
                for loser, winner in zip(*np.divmod(duels, len(self.labels)), strict=True)
            ],
            bool,
        )
        return np.where(exclusive[places], winners, -1)

    def ruled_out(self, pairs: Pairs) -> np.ndarray:
        """For each pair: the user's rival that takes its box, or an empty string."""
        nouns = np.array([plain(labels[0]) if labels else "" for labels in self.labels])[pairs.phrases]
        return self.judge.ruled_out(pairs.boxes, pairs.scores, nouns)

    def _above(self, floor: float, threshold: float) -> Pairs:
        pairs = self.candidates.above(floor).without_duplicates(self.entry.nms_iou)
        if self.judge.rivals:
            pairs = pairs[self.ruled_out(pairs) == ""]
        pairs = Pairs(pairs.boxes, self.chances(pairs), pairs.phrases, pairs.rows)
        return pairs[pairs.scores >= threshold]
