"""Whether half precision may be a checkpoint's default, where nobody has measured it."""

from collections.abc import Callable

import numpy as np

from zoo import samples
from zoo.boxes import iou
from zoo.detections import Detections
from zoo.detector import Detector
from zoo.family import VOCABULARIES
from zoo.memory import release_memory

_COMPARED = 10
_MIN_IOU = 0.95
_MAX_SMALL_BOX_SHIFT = 2  # Pixels.
_MAX_SCORE_CHANGE = 0.03
_MIN_SHARE = 0.9
_PROMPTS = {
    samples.COFFEE: [[172, 18, 412, 295], [325, 66, 425, 327]],
    samples.ASTRONAUT: [[20, 15, 368, 512]],
}


def agrees_on_samples(load_half: Callable[[], Detector], load_full: Callable[[], Detector]) -> bool:
    """The best detections of each precision must be among those of the other, on both sample photos."""
    results = []
    for load in (load_half, load_full):  # One at a time: together they need twice the memory.
        detector = load()
        threshold = detector.entry.threshold
        results.append(_on_samples(detector))
        del detector
        release_memory()
    matched = []
    for first, second in zip(*results, strict=True):
        for one, other in ((first, second), (second, first)):
            # Far below the threshold, boxes come and go with any rounding, and no user sees them.
            telling = max(np.count_nonzero(~(one.scores < threshold / 2)), 1)
            matched += _has_twin(one[: min(telling, _COMPARED)], other).tolist()
    return not matched or bool(np.mean(matched) >= _MIN_SHARE)


def _on_samples(detector: Detector) -> list[Detections]:
    if not detector.entry.abilities & VOCABULARIES:
        return [detector.mask(photo, boxes, raw=True) for photo, boxes in _PROMPTS.items()]
    asked = {photo: None if detector.classes else queries for photo, queries in samples.QUERIES.items()}
    return [detector.predict(photo, queries, raw=True) for photo, queries in asked.items()]


def _has_twin(best: Detections, others: Detections) -> np.ndarray:
    if best.masks is not None and others.masks is not None:
        pairs = zip(best.masks, others.masks, strict=False)
        return np.array([(one & other).sum() >= _MIN_IOU * (one | other).sum() for one, other in pairs])
    same_label = np.array(best.labels, object)[:, None] == np.array(others.labels, object)
    same_score = ~(np.abs(best.scores[:, None] - others.scores) > _MAX_SCORE_CHANGE)  # NaN equals NaN.
    shift = np.abs(best.boxes[:, None] - others.boxes).max(axis=2)
    same_box = (iou(best.boxes, others.boxes) >= _MIN_IOU) | (shift <= _MAX_SMALL_BOX_SHIFT)
    return (same_label & same_score & same_box).any(axis=1)
