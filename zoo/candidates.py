"""What a family returns, and the ways of choosing among it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from zoo.boxes import non_maximum_suppression

MakeMasks = Callable[[np.ndarray, tuple[int, int]], Iterable[np.ndarray]]
"""Given rows and the original (width, height), their boolean masks. `MaskLogits` is such a function."""


@dataclass(frozen=True)
class Pairs:
    """Boxes that each have one phrase."""

    boxes: np.ndarray
    """(N, 4)"""
    scores: np.ndarray
    """(N,)"""
    phrases: np.ndarray
    """(N,) indices into the phrases that were asked."""
    rows: np.ndarray
    """(N,) indices into the candidates."""

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> "Pairs":
        return Pairs(self.boxes[rows], self.scores[rows], self.phrases[rows], self.rows[rows])

    @classmethod
    def join(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.phrases for part in parts]),
            np.concatenate([part.rows for part in parts]),
        )

    def best_first(self) -> "Pairs":
        return self[np.lexsort((self.phrases, -self.scores))]

    def without_duplicates(self, max_iou: float) -> "Pairs":
        """Non-maximum suppression within each phrase."""
        order = np.lexsort((-self.scores, self.phrases))
        groups = np.split(order, np.flatnonzero(np.diff(self.phrases[order])) + 1)
        kept = [
            rows[non_maximum_suppression(self.boxes[rows], max_iou)] if len(rows) > 1 else rows
            for rows in groups
        ]
        return self[np.concatenate(kept)]


@dataclass(frozen=True)
class Candidates:
    """Boxes, each scored for every phrase of a pass. A family may fill it with tensors on any device."""

    boxes: Any
    """(N, 4) as `[x0, y0, x1, y1]`, in pixels of the image that the family was given. They may stick out."""
    scores: Any
    """(N, phrases), from 0 to 1."""
    masks: MakeMasks | None = None
    """Called only for what is returned."""
    details: Any = None
    """Anything that the family's own `raw_selection` needs."""
    instances: int | None = None
    """Only the first so many rows can be detections. The rest serve semantic and panoptic maps."""

    def foreground(self) -> Self:
        return replace(self, boxes=self.boxes[: self.instances], scores=self.scores[: self.instances])

    def pairs(self, rows: np.ndarray, phrases: np.ndarray) -> Pairs:
        return Pairs(self.boxes[rows], self.scores[rows, phrases], phrases, rows)

    def above(self, threshold: float) -> Pairs:
        return self._pairs(np.flatnonzero(self.scores >= threshold))

    def best_pairs(self, count: int) -> Pairs:
        """The best (box, phrase) pairs. A box may appear with several phrases."""
        if count >= self.scores.size:
            return self._pairs(np.arange(self.scores.size))
        return self._pairs(np.sort(np.argpartition(self.scores, -count, axis=None)[-count:]))

    def best_phrase_per_box(self) -> Pairs:
        return self.pairs(np.arange(len(self.boxes)), self.scores.argmax(axis=1))

    def _pairs(self, flat_indices: np.ndarray) -> Pairs:
        return self.pairs(*np.divmod(flat_indices, self.scores.shape[1]))


@dataclass(frozen=True)
class Answer:
    """The answer to a question, its probability, and boxes with one score each for what it refers to."""

    text: str
    score: float
    candidates: Candidates
