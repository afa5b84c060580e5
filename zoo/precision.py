"""Whether half precision may be a checkpoint's default, where nobody has measured it."""

import numpy as np

from zoo import samples
from zoo.boxes import iou
from zoo.detections import Detections
from zoo.detector import Detector

_COMPARED = 10
_MIN_IOU = 0.95
_MAX_SMALL_BOX_SHIFT = 2  # Pixels.
_MAX_SCORE_CHANGE = 0.03
_MIN_SHARE = 0.9


def agrees_on_samples(half: Detector, full: Detector) -> bool:
    """The best detections of each precision must be among those of the other, on both sample photos."""
    matched = []
    for photo, queries in samples.QUERIES.items():
        asked = None if full.classes else queries
        first, second = (detector.predict(photo, asked, raw=True) for detector in (half, full))
        for one, other in ((first, second), (second, first)):
            # Far below the threshold, boxes come and go with any rounding, and no user sees them.
            telling = max(np.count_nonzero(one.scores >= full.entry.threshold / 2), 1)
            matched += _has_twin(one[: min(telling, _COMPARED)], other).tolist()
    return not matched or bool(np.mean(matched) >= _MIN_SHARE)


def _has_twin(best: Detections, others: Detections) -> np.ndarray:
    same_label = np.array(best.labels, object)[:, None] == np.array(others.labels, object)
    same_score = np.abs(best.scores[:, None] - others.scores) <= _MAX_SCORE_CHANGE
    shift = np.abs(best.boxes[:, None] - others.boxes).max(axis=2)
    same_box = (iou(best.boxes, others.boxes) >= _MIN_IOU) | (shift <= _MAX_SMALL_BOX_SHIFT)
    return (same_label & same_score & same_box).any(axis=1)
