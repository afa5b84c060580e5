"""Whether half precision may be a checkpoint's default, where nobody has measured it."""

import gc
from collections.abc import Callable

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


def agrees_on_samples(load_half: Callable[[], Detector], load_full: Callable[[], Detector]) -> bool:
    """The best detections of each precision must be among those of the other, on both sample photos."""
    results = []
    for load in (load_half, load_full):  # One at a time: together they need twice the memory.
        detector = load()
        threshold, fixed = detector.entry.threshold, bool(detector.classes)
        asked = {photo: None if fixed else queries for photo, queries in samples.QUERIES.items()}
        results.append([detector.predict(photo, queries, raw=True) for photo, queries in asked.items()])
        del detector
        gc.collect()
    matched = []
    for first, second in zip(*results, strict=True):
        for one, other in ((first, second), (second, first)):
            # Far below the threshold, boxes come and go with any rounding, and no user sees them.
            telling = max(np.count_nonzero(one.scores >= threshold / 2), 1)
            matched += _has_twin(one[: min(telling, _COMPARED)], other).tolist()
    return not matched or bool(np.mean(matched) >= _MIN_SHARE)


def _has_twin(best: Detections, others: Detections) -> np.ndarray:
    same_label = np.array(best.labels, object)[:, None] == np.array(others.labels, object)
    same_score = np.abs(best.scores[:, None] - others.scores) <= _MAX_SCORE_CHANGE
    shift = np.abs(best.boxes[:, None] - others.boxes).max(axis=2)
    same_box = (iou(best.boxes, others.boxes) >= _MIN_IOU) | (shift <= _MAX_SMALL_BOX_SHIFT)
    return (same_label & same_score & same_box).any(axis=1)
