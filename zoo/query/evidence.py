"""One image's scores, looked up by phrase and box whichever pass they came from."""

import math
from collections.abc import Sequence

import numpy as np
from PIL.Image import Image

from zoo.boxes import area, clip, iou
from zoo.candidates import Candidates
from zoo.query.calibrating import ANYTHING
from zoo.query.plan import Plan

_SAME_BOX = 0.7


class Evidence:
    def __init__(
        self, plan: Plan, passes: Sequence[Candidates], size: tuple[int, int], swatch: Image | None
    ) -> None:
        self.plan, self.passes, self.size, self.swatch = plan, passes, size, swatch
        self.boxes = [clip(candidates.boxes, size) for candidates in passes]
        self.starts = np.cumsum([0, *(candidates.scores.shape[1] for candidates in passes)])

    def pass_of(self, columns: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.starts, columns, side="right") - 1

    def circumstances(self, number: int, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What `chance` needs to know about those boxes of pass `number`."""
        anything = self.scores(self.plan.columns.get(ANYTHING, ()), number, rows).max(axis=1, initial=0)
        return {"shares": area(self.boxes[number][rows]) / math.prod(self.size), "anything": anything}

    def visible(self, number: int) -> np.ndarray:
        return area(self.boxes[number]) > 0

    def scores(self, columns: Sequence[int], number: int, rows: np.ndarray) -> np.ndarray:
        """(rows, columns), for those rows of pass `number`.

        Another pass has boxes of its own, so there it is the best score of nearly the same box.
        """
        found = np.zeros((len(rows), len(columns)), np.float32)
        for place, column in enumerate(columns):
            other = int(self.pass_of(column))
            scores = self.passes[other].scores[:, column - self.starts[other]]
            if other == number or self.plan.fixed_boxes:
                found[:, place] = scores[rows]
            else:
                same = iou(self.boxes[number][rows], self.boxes[other]) >= _SAME_BOX
                found[:, place] = np.where(same, scores, 0).max(axis=1, initial=0)
        return found
