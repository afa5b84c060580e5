"""SAM encodes the image once, and then decodes each box's mask on its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from zoo.plugin import Checkpoint, MaskLogits, Processing, Runtime, Size, Stage, StagedModel, to_numpy


class Sam(StagedModel):
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.processing = Processing.of(checkpoint)
        self.resolution = self.processing.resolution

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_sam.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        return self.processing.resize(image)

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def mask_boxes(
        self, features: Sequence[Any], text: Any, boxes: np.ndarray, phrases: np.ndarray, size: Size
    ) -> MaskLogits:
        prompts = (boxes / (size * 2) * self.processing.resolution).astype(np.float32)

        def decode(rows: np.ndarray) -> np.ndarray:
            step = self.runtime.batch_size
            batches = (self.run("prompt", prompts[rows[n : n + step]]) for n in range(0, len(rows), step))
            return np.concatenate([to_numpy(self.run("masks", *features, *batch)[0]) for batch in batches])

        return MaskLogits(decode)
