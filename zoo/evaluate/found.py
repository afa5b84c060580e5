"""Predictions for one image, in a data set's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from zoo.data.shapes import Encoded

if TYPE_CHECKING:
    from zoo.detections import Detections


@dataclass(frozen=True, eq=False)
class Found:
    """Parallel arrays, in any order."""

    boxes: np.ndarray
    """(N, 4) as `[x0, y0, x1, y1]`, in the pixels of the sample's boxes."""
    scores: np.ndarray
    classes: np.ndarray
    """Positions in `Dataset.classes`, or for referring, in the sample's `expressions`."""
    masks: Sequence[Encoded] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.asarray(self.boxes, np.float64).reshape(-1, 4))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float64))
        object.__setattr__(self, "classes", np.asarray(self.classes, np.intp))

    @classmethod
    def nothing(cls) -> "Found":
        return cls(np.empty(0), np.empty(0), np.empty(0), ())

    @classmethod
    def of(cls, detections: "Detections", classes: Sequence[str]) -> "Found":
        """From a detector's answer to the class names as queries."""
        positions = {name: position for position, name in enumerate(classes)}
        numbers = np.array([positions[label] for label in detections.labels])
        masks = None if detections.masks is None else detections.masks.to_coco()
        return cls(detections.boxes, detections.scores, numbers, masks)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> "Found":
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows
        masks = None if self.masks is None else [self.masks[row] for row in chosen.tolist()]
        return Found(self.boxes[chosen], self.scores[chosen], self.classes[chosen], masks)


def passing(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Those that `predict` would report: it compares in float32, and keeps what has no score."""
    return ~(scores.astype(np.float32) < np.float32(threshold))


def with_sizes(boxes: np.ndarray) -> np.ndarray:
    """From corners to COCO's `[x, y, width, height]`."""
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
