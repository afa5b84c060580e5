"""The part of a family that runs: from pixels and phrases to candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from zoo.boxes import corners
from zoo.candidates import Answer, Candidates, MakeMasks, Pairs
from zoo.checkpoint import Checkpoint
from zoo.errors import PluginError
from zoo.runtimes.base import Runtime, Stage, to_numpy

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Size = tuple[int, int]
"""(width, height)"""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How much text a model takes. Tokens are those of `Model.tokenizer`, without its start and end marks."""

    tokens_per_query: int | None = None
    tokens_per_pass: int | None = None
    """Counting one more for each phrase, which separates it from the next."""
    queries_per_pass: int | None = None
    rivals_beside_queries: bool = False
    """For joint scores that hardly affect each other: rivals join the queries' pass, if all fit in one."""
    raw_in_one_pass: bool = False
    """The authors' protocol never splits a label list."""
    raw_cuts_queries: bool = False
    """The authors' protocol cuts a long query short, so under `raw` the model is given it."""


@dataclass(frozen=True, kw_only=True)
class Competition:
    """How candidates compete for pixels in semantic and panoptic maps."""

    temperature: float | None = None
    """If given, a candidate's scores are sharpened: divided by this, then a softmax over the labels."""
    threshold: float = 0.25
    """A candidate enters a panoptic map if its best score, before any sharpening, is above this."""
    min_overlap: float = 0.8
    """It is dropped again if it wins fewer pixels than this share of its mask's area."""


class Model:
    """A loaded checkpoint. Implement `detect`, and keep nothing about a request: threads share one model."""

    limits = Limits()
    competition = Competition()
    """For `Ability.SEGMENTATION`."""
    tokenizer: "Tokenizer | None" = None
    """Lets the core hold queries to the limits, and refuse characters that the model has no token for."""
    classes: Sequence[str] = ()
    """For fixed classes: their names. The core always passes these, in this order, as the phrases."""
    resolution: int | None = None
    """The most pixels that the model uses along an image's short side. Larger photos are decoded smaller."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.checkpoint = checkpoint
        self.runtime = runtime

    def detect(self, image: Image.Image, phrases: Sequence[str]) -> Candidates:
        """Score boxes in an upright RGB image for each phrase."""
        raise NotImplementedError(f"{type(self).__name__} must implement detect()")

    def raw_phrase(self, query: str) -> str:
        """The authors' clean-up of a label, for `raw`."""
        return query

    def raw_selection(self, candidates: Candidates) -> Pairs:
        """The authors' post-processing of one pass, without a threshold, for `raw`."""
        return candidates.best_phrase_per_box()

    # The core calls the four steps below. Here they come down to `detect`; `StagedModel` gives each its work.

    def prepare(self, image: Image.Image) -> np.ndarray:
        """The image as the network takes it. Only arrays of one shape share a batch."""
        return np.asarray(image)

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        """The work that needs no text, on a batch of prepared images. The core keeps these tensors."""
        return [pixels]

    def encode_text(self, phrases: Sequence[str]) -> Any:
        """The work that needs no image. The core keeps the result."""
        return phrases

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        """Candidates for each image of the batch. `sizes` are those of the images given to `prepare`."""
        with self.runtime.computing():
            return [self.detect(Image.fromarray(pixels), text) for pixels in features[0]]

    def match_caption(
        self, features: Sequence[Any], caption: str, spans: Sequence[tuple[int, int]], size: Size
    ) -> Candidates:
        """For `Ability.CAPTIONS`: one image's candidates, scored for each span of characters."""
        raise PluginError(f"{type(self).__name__} declares captions, so it must implement match_caption().")

    def answer_question(self, features: Sequence[Any], question: str, size: Size) -> Answer:
        """For `Ability.QUESTIONS`, on one image."""
        raise PluginError(
            f"{type(self).__name__} declares questions, so it must implement answer_question()."
        )

    def mask_boxes(
        self, features: Sequence[Any], text: Any, boxes: np.ndarray, phrases: np.ndarray, size: Size
    ) -> MakeMasks:
        """For `Ability.BOX_MASKS`, on one image: masks whose rows are those of the (N, 4) boxes.

        `text` is what `encode_text` gave for the boxes' distinct labels, and `phrases` has each box's index
        among those. For a model with no vocabulary, `text` is None.
        """
        raise PluginError(f"{type(self).__name__} declares box masks, so it must implement mask_boxes().")


class StagedModel(Model):
    """A model whose network is split into stages, which the runtime can convert, cache and batch.

    Implement `build_stages`, `prepare`, `encode_images`, `encode_text` and `match`, and import torch only
    inside `build_stages`: once the stages are converted, it is never called.
    """

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self._stages = runtime.load_stages(checkpoint, self.build_stages)

    def build_stages(self) -> Mapping[str, Stage]:
        """Load the network. `__init__` may call this, so it can count on `self.checkpoint` alone."""
        raise NotImplementedError(f"{type(self).__name__} must implement build_stages()")

    def run(self, stage: str, *inputs: Any) -> tuple[Any, ...]:
        """Run a stage on arrays or on other stages' outputs. `to_numpy` brings an output to the host."""
        return self._stages[stage](*inputs)

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        """By default, a stage named `match` takes the image's tensors and then the text's.

        It gives boxes (batch, N, 4) as centre and size in fractions of the image, and scores (batch, N, P).
        """
        boxes, scores = map(to_numpy, self.run("match", *features, *text))
        return [Candidates(corners(boxes[row], size), scores[row]) for row, size in enumerate(sizes)]
