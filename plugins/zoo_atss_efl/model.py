"""A one-stage detector with fixed classes: LVIS's, or those that it was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from zoo.plugin import Candidates, Checkpoint, Pairs, Runtime, Size, Stage, StagedModel, to_numpy
from zoo_atss_efl.decoding import authors_selection, decode
from zoo_atss_efl.design import Design


class AtssEfl(StagedModel):
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.design = Design.of(checkpoint.entry)
        self.classes, self.resolution = self.design.classes, self.design.short_side
        super().__init__(checkpoint, runtime)

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_atss_efl.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize(self.design.resized(image.size), Image.Resampling.BILINEAR))

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        return [
            decode(rows, deltas, scores, self.design, size)
            for rows, deltas, scores, size in zip(*map(to_numpy, features), sizes, strict=True)
        ]

    def raw_selection(self, candidates: Candidates) -> Pairs:
        return authors_selection(candidates)
