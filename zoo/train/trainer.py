"""What a family gives the training loop."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from PIL import Image
from torch import Tensor, nn
from torch.optim import Optimizer

from zoo.catalogue import Entry
from zoo.checkpoint import Checkpoint
from zoo.data import Dataset, Sample
from zoo.errors import ZooError
from zoo.memo import Memo
from zoo.sources import Source
from zoo.train.recipe import Recipe

_DECODED_BYTES = 2**30

OwnRecipe = TypeVar("OwnRecipe", bound=Recipe)


class TrainingError(ZooError):
    """A run that cannot go on."""


class Trainer(Generic[OwnRecipe]):
    """`Family.trainer` names a subclass. For resumption to be exact, all that changes is in `network`."""

    network: nn.Module
    """Made by `__init__`, on the CPU. From a batch to named losses, which are summed.

    Each parameter that needs gradients must take part in every pass.
    """

    def __init__(self, entry: Entry, recipe: OwnRecipe, dataset: Dataset, start: Checkpoint | None) -> None:
        """`start` is a trained model to go on from. Without one, fetch the family's usual backbones."""
        self.entry, self.recipe, self.dataset, self.start = entry, recipe, dataset, start
        self._decoded: Memo[Image.Image] = Memo(_DECODED_BYTES, lambda image: 4 * image.width * image.height)

    @classmethod
    def default_recipe(cls, entry: Entry) -> OwnRecipe:
        raise NotImplementedError

    def batches(self, random: np.random.Generator) -> Sequence[Sequence[Any]]:
        """One epoch: the same number of batches each time, each of `recipe.batch_size` items of any kind."""
        raise NotImplementedError

    def load(self, items: Sequence[Any], randoms: Sequence[np.random.Generator]) -> Any:
        """Part of a batch as tensors, in any nesting of tuples, lists and dicts. Threads call this.

        Each item has its own generator, which must be the only source of chance.
        """
        raise NotImplementedError

    def optimizer(self) -> Optimizer:
        """Called once `network` is on its device. The schedule scales each group's own rate."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Called after each step of the optimiser."""

    def tensors(self) -> Mapping[str, Tensor]:
        """The weights, under the names that the family's `Model` reads."""
        raise NotImplementedError

    def settings(self) -> Mapping[str, Any]:
        """The catalogue settings in which the result differs from `entry`, such as `options`."""
        return {}

    def files(self) -> Mapping[str, Path]:
        """What the model folder needs beside the weights, by name, such as `tokenizer.json`."""
        return {}

    def image(self, sample: Sample, resolution: int) -> Image.Image:
        """Upright RGB, decoded once where memory allows. Do not change it.

        It may be smaller than `sample.width` by `sample.height`, but has `resolution` on its short side.
        """
        return self._decoded.get_or_make(
            (sample.path, resolution), lambda: Source.of(sample.path).picture(resolution=resolution).image
        )
