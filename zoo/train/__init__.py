"""Training: one loop for every family that has a trainer. See docs/training.md."""

from zoo.train.recipe import Recipe
from zoo.train.sampling import repeat_factors, shuffled_batches
from zoo.train.trainer import Trainer, TrainingError
from zoo.train.training import train

__all__ = ["Recipe", "Trainer", "TrainingError", "repeat_factors", "shuffled_batches", "train"]
