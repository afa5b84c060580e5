"""Grounding DINO reads all phrases as one caption, and scores each box against each of its tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from zoo.plugin import Candidates, Checkpoint, Limits, Pairs, Processing, Runtime, Stage, StagedModel
from zoo_grounding_dino.caption import Caption, without_separators

_RAW_DETECTIONS = 300
# Proposals are picked among the cells of the feature maps, and a thinner input would have too few.
_THINNEST = 64


class GroundingDino(StagedModel):
    tokenizer: Tokenizer

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.processing = Processing.of(checkpoint)
        self.resolution = self.processing.resolution
        self.tokenizer = self.processing.tokenizer()
        room = checkpoint.config.get("max_text_len", 256) - 2
        self.limits = Limits(tokens_per_query=room - 1, tokens_per_pass=room)

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_grounding_dino.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        pixels = self.processing.resize(image)
        height, width = pixels.shape[:2]
        if min(height, width) < _THINNEST:
            return np.asarray(image.resize((max(width, _THINNEST), max(height, _THINNEST))))
        return pixels

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        caption = Caption.of([without_separators(phrase) for phrase in phrases], self.tokenizer)
        (tokens,) = self.run("text", caption.ids, caption.positions, caption.groups)
        return tokens, caption.positions, caption.groups, caption.shares

    def raw_selection(self, candidates: Candidates) -> Pairs:
        return candidates.best_pairs(_RAW_DETECTIONS)
