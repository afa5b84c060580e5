"""Training: one loop for every family that has a trainer, and what trainers share. See docs/training.md."""

from zoo.obtaining import obtain_tokenizer
from zoo.train.augmenting import jitter_colours, mirror_boxes
from zoo.train.pretrained import pretrained_tensors
from zoo.train.recipe import Recipe
from zoo.train.sampling import repeat_factors, shuffled_batches
from zoo.train.trainer import Trainer, TrainingError
from zoo.train.training import train

__all__ = [
    "Recipe",
    "Trainer",
    "TrainingError",
    "jitter_colours",
    "mirror_boxes",
    "obtain_tokenizer",
    "pretrained_tensors",
    "repeat_factors",
    "shuffled_batches",
    "train",
]
