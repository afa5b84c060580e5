"""From a model's scores to the chance of being right."""

from functools import lru_cache

import numpy as np

from zoo.query.constants import Calibration
from zoo.query.reading import plain
from zoo.query.words import is_a, singular, words

ANYTHING = "object"
"""A box that scores nearly as well for this as for the query holds something else."""

_TINY = 1e-7
_CLEAR_LEAD = 3
# Queries may overlap in ways that no list foresees ("dog", "poodle"), so losing a contest costs only so much.
_MOST_LOST = 0.75

Values = np.ndarray | float


def logit(scores: Values) -> np.ndarray:
    inside = np.clip(np.asarray(scores, np.float64), _TINY, 1 - _TINY)
    return np.log(inside / (1 - inside))


def sigmoid(logits: Values) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def chance(
    calibration: Calibration | None,
    scores: Values,
    *,
    best: Values = 0,
    shares: Values = 1,
    anything: Values = 0,
    rivals: Values = 0,
) -> np.ndarray:
    """Each of the circumstances can only lower it.

    They are the query's best score in the image, the share of the image that each box covers, and the scores
    of `ANYTHING` and of another query at each box.
    """
    if calibration is None:
        return np.asarray(scores, np.float32)
    own = logit(scores)
    penalty = (
        calibration.lead * np.maximum(logit(best) - own, 0)
        - calibration.size * np.log(np.maximum(shares, _TINY))
        + calibration.vagueness * np.maximum(logit(anything) - own + _CLEAR_LEAD, 0)
        + calibration.contest * np.clip(logit(rivals) - own, 0, _MOST_LOST)
    )
    return sigmoid(calibration.slope * own + calibration.offset - penalty).astype(np.float32)


def lowest_score(calibration: Calibration | None, threshold: float) -> float:
    """No score below this can have a chance of `threshold`."""
    if calibration is None or threshold == 0:
        return threshold
    return float(sigmoid((logit(threshold) - calibration.offset) / calibration.slope)) * 0.999


def exclude_each_other(first: str, second: str) -> bool:
    """Not "car" and "sports car", nor "dog" and "animal", nor "man" and "skier"."""
    kinds = _kind(first), _kind(second)
    return None not in kinds and kinds[0] != kinds[1]


@lru_cache(maxsize=100_000)
def _kind(query: str) -> str | None:
    """None for a name so general that it may hold of anything."""
    name = singular(plain(query))
    if name in words("kinds"):
        return None
    return "person" if is_a("people", name) else name.rpartition(" ")[2]
