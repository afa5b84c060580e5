"""The model under test, and the inputs and comparisons that the checks share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from zoo import samples
from zoo.candidates import Candidates
from zoo.checkpoint import Checkpoint
from zoo.detector import Detector
from zoo.engine import Engine
from zoo.family import VOCABULARIES, Ability, Scoring
from zoo.masks import Masks
from zoo.model import Model, Size, StagedModel
from zoo.runtimes.base import Runtime
from zoo.runtimes.pytorch import TorchRuntime
from zoo.sources import Source

SHAPES: tuple[Size, ...] = ((600, 250), (230, 500), (333, 333))
PHRASES = ("cup", "red saucer", "a small silver spoon on the table")

_BOX_FRACTIONS = ((0.29, 0.04, 0.69, 0.74), (0.12, 0.18, 0.8, 0.97))
_SCORE_TOLERANCE = 1e-3
_BOX_TOLERANCE = 0.5
# Rounding may swap near-equal proposals at the edge of a top-k selection.
_MIN_SHARE = 0.97


class ConformanceError(AssertionError):
    """The message says what to fix."""


class NotApplicable(Exception):
    """The message says why a check has nothing to test."""


@dataclass(frozen=True)
class Example:
    """Something that the model can find, and where it is."""

    image: str | os.PathLike[str]
    query: str
    box: tuple[float, float, float, float]


@dataclass
class Subject:
    checkpoint: Checkpoint
    trained: bool
    example: Example | None

    @cached_property
    def model(self) -> Model:
        """The reference: PyTorch on the CPU, in float32."""
        return self.load()

    @property
    def staged(self) -> bool:
        return issubclass(self.checkpoint.model_class, StagedModel)

    @property
    def fixed(self) -> bool:
        return self.can(Ability.FIXED_CLASSES)

    @property
    def finds(self) -> bool:
        return any(map(self.can, VOCABULARIES))

    def can(self, ability: Ability) -> bool:
        return ability in self.checkpoint.entry.abilities

    def load(self, runtime: Runtime | None = None) -> Model:
        return self.checkpoint.model_class(self.checkpoint, runtime or TorchRuntime("cpu", "float32"))

    def phrases(self, wanted: Sequence[str] = PHRASES) -> tuple[str, ...]:
        """As many of the wanted phrases as the core would give the model in one pass."""
        if self.fixed:
            return tuple(self.model.classes)
        per_phrase = self.checkpoint.entry.family.scoring is Scoring.PER_PHRASE
        return tuple(wanted[: 1 if per_phrase else self.model.limits.queries_per_pass])

    def run(
        self, image: Image.Image, wanted: Sequence[str] = PHRASES, model: Model | None = None
    ) -> Candidates:
        """One pass, with nothing remembered by the core."""
        engine = Engine(model or self.model)
        return engine.run([engine.load(Source.of(image), raw=True)], [self.phrases(wanted)])[0][0]

    def mask(self, image: Image.Image, model: Model | None = None) -> Masks:
        """The masks of two boxes, with nothing remembered by the core."""
        boxes = np.multiply(_BOX_FRACTIONS, image.size * 2)
        masks = Detector(model or self.model).mask(image, boxes, PHRASES[:2], raw=True).masks
        assert masks is not None
        return masks


Check = Callable[[Subject], None]


def photo(size: Size, path: os.PathLike[str] = samples.COFFEE) -> Image.Image:
    with Image.open(path) as image:
        return image.resize(size)


def require(condition: object, advice: str) -> None:
    if not condition:
        raise ConformanceError(advice)


def same_masks(first: Masks, second: Masks) -> bool:
    return all(np.mean(one != other) < 1e-3 for one, other in zip(first, second, strict=True))


def same(first: Candidates, second: Candidates) -> bool:
    """Equal but for rounding and the order of the rows."""
    if first.scores.shape != second.scores.shape:
        return False
    in_place = (np.abs(first.boxes - second.boxes).max(axis=1) <= _BOX_TOLERANCE) & (
        np.abs(first.scores - second.scores).max(axis=1) <= _SCORE_TOLERANCE
    )
    matched = int(in_place.sum())
    for box, scores in zip(first.boxes[~in_place], first.scores[~in_place], strict=True):
        near = second.scores[np.abs(second.boxes - box).max(axis=1) <= _BOX_TOLERANCE]
        matched += bool((np.abs(near - scores).max(axis=1) <= _SCORE_TOLERANCE).any())
    return matched >= _MIN_SHARE * len(first.boxes)
