"""Measuring predictions against a data set's labels."""

from zoo.evaluate.found import Found
from zoo.evaluate.scoring import Scores, score

__all__ = ["Found", "Scores", "score"]
