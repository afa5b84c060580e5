"""OmDet-Turbo encodes the image, each label, and a task sentence apart. Only its decoder sees them all."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from zoo.plugin import (
    Candidates,
    Checkpoint,
    Limits,
    Pairs,
    PhraseEncoder,
    PrefixTree,
    Processing,
    Runtime,
    Stage,
    StagedModel,
)

_CONTEXT = 77
_RAW_NMS_IOU = 0.5


class OmDet(StagedModel):
    tokenizer: Tokenizer
    # The task sentence names every label of its pass, after the start mark and "Detect", before the end mark.
    limits = Limits(
        tokens_per_query=_CONTEXT - 4,
        tokens_per_pass=_CONTEXT - 3,
        rivals_beside_queries=True,
        raw_in_one_pass=True,
    )

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.processing = Processing.of(checkpoint)
        self.resolution = self.processing.resolution
        self.tokenizer = self.processing.tokenizer()
        self.encode_labels = PhraseEncoder(self.tokenizer, partial(self.run, "text"))

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_omdet.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        return self.processing.resize(image)

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        *task, end = self.tokenizer.encode(f"Detect {', '.join(phrases)}.").ids
        # Only the raw protocol gets here with a sentence that has to be cut.
        _, task_tokens = self.run("text", *PrefixTree.of([[*task[: _CONTEXT - 1], end]]))
        return self.encode_labels(phrases), task_tokens

    def raw_selection(self, candidates: Candidates) -> Pairs:
        return candidates.best_pairs(len(candidates.boxes)).without_duplicates(_RAW_NMS_IOU)
