"""OWL gives one box for each image patch, and scores it against each phrase by a dot product."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from zoo.plugin import (
    Candidates,
    Checkpoint,
    Limits,
    PhraseEncoder,
    Processing,
    Runtime,
    Size,
    Stage,
    StagedModel,
)
from zoo_owl.squaring import pad_and_resize


class Owl(StagedModel):
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.processing = Processing.of(checkpoint)
        self.resolution = self.processing.resolution
        self.tokenizer = self.processing.tokenizer()
        positions = checkpoint.config.get("text_config", {}).get("max_position_embeddings", 16)
        self.limits = Limits(tokens_per_query=positions - 2)
        self.encode_phrases = PhraseEncoder(self.tokenizer, partial(self.run, "text"))

    @property
    def pads(self) -> bool:
        return bool(self.checkpoint.config["model_type"] == "owlv2")

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_owl.stages import build

        return build(self.checkpoint, partial(_prepare, Processing.of(self.checkpoint), self.pads))

    def prepare(self, image: Image.Image) -> np.ndarray:
        return _prepare(self.processing, self.pads, image)

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        return [self.encode_phrases(phrases)]

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        # OWLv2's boxes are fractions of the padded square.
        return super().match(
            features, text, [(max(size), max(size)) for size in sizes] if self.pads else sizes
        )


def _prepare(processing: Processing, pads: bool, image: Image.Image) -> np.ndarray:
    return pad_and_resize(np.asarray(image), processing.resolution) if pads else processing.resize(image)
