"""Pseudo-Q reads one expression at a time, and gives one box with no score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from zoo.plugin import Candidates, Checkpoint, Limits, Runtime, Size, Stage, StagedModel, to_numpy
from zoo_pseudo_q.design import Design, Placement, Prompter


class PseudoQ(StagedModel):
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.design = Design.of(checkpoint.entry)
        self.tokenizer = checkpoint.tokenizer()
        self.prompter = Prompter(self.tokenizer, self.design.template)
        self.limits = Limits(tokens_per_query=self.prompter.room, raw_cuts_queries=True)
        self.resolution = self.design.size
        super().__init__(checkpoint, runtime)

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_pseudo_q.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        placement = Placement.centred(image.size, self.design.size)
        return placement.canvas(image.resize(placement.size, Image.Resampling.BILINEAR))

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        (phrase,) = phrases
        return self.run("text", self.prompter(phrase)[None])

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        outputs = to_numpy(self.run("match", *features, *text)[0])
        return [
            Candidates(Placement.centred(size, self.design.size).to_image(output[None]), np.ones((1, 1)))
            for output, size in zip(outputs, sizes, strict=True)
        ]
