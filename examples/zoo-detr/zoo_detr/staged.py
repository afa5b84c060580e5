"""The same detector with its network as a stage. To use it, set model="zoo_detr.staged:StagedDetr"."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from zoo.plugin import (
    Candidates,
    Checkpoint,
    Processing,
    Runtime,
    Size,
    Stage,
    StagedModel,
    corners,
    to_numpy,
)


class StagedDetr(StagedModel):
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.processing = Processing.of(checkpoint)
        self.resolution = self.processing.resolution
        untrained = checkpoint.entry.options.get("untrained", ())
        names = {int(n): name for n, name in checkpoint.config["id2label"].items() if int(n) not in untrained}
        self.columns, self.classes = list(names), list(names.values())

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_detr.stages import build  # Only here, so that later runs need no torch.

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        return self.processing.resize(image)

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        boxes, scores = map(to_numpy, features)
        return [
            Candidates(corners(boxes[n], size), scores[n][:, self.columns]) for n, size in enumerate(sizes)
        ]
