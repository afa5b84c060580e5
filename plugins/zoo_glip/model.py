"""GLIP treats detection as grounding: it reads all phrases as one prompt, and scores cells against tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from zoo import QueryError
from zoo.plugin import (
    Candidates,
    Checkpoint,
    Limits,
    Pairs,
    Runtime,
    Size,
    Stage,
    StagedModel,
    fit_short_side,
    to_numpy,
)
from zoo_glip.decoding import Cells, authors_selection, decode_boxes
from zoo_glip.prompt import Prompt, cleaned

_SHORT_SIDE = 800
_LONGEST_SIDE = 1333
_TOKENS = 256 - 2  # Less the start and end marks.


class Glip(StagedModel):
    tokenizer: Tokenizer
    resolution = _SHORT_SIDE
    # No separator follows the last phrase.
    limits = Limits(tokens_per_query=_TOKENS, tokens_per_pass=_TOKENS + 1)

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.tokenizer = checkpoint.tokenizer()
        super().__init__(checkpoint, runtime)

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_glip.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        resized = image.resize(_resized(image.size), Image.Resampling.BILINEAR)
        return np.ascontiguousarray(np.asarray(resized)[..., ::-1])

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        return self._encode(Prompt.of_labels(phrases, self.tokenizer))

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        deltas, centerness, probabilities = map(to_numpy, self.run("match", *features, *text))
        shapes = [tuple(level.shape[2:]) for level in features]
        boxes = [decode_boxes(of_image, shapes) for of_image in deltas]
        return [
            Cells(boxes[n], centerness[n], probabilities[n], shapes, _resized(size), size).candidates()
            for n, size in enumerate(sizes)
        ]

    def match_caption(
        self, features: Sequence[Any], caption: str, spans: Sequence[tuple[int, int]], size: Size
    ) -> Candidates:
        text = self._encode(Prompt.of_caption(caption, spans, self.tokenizer))
        return self.match(features, text, [size])[0]

    def raw_phrase(self, query: str) -> str:
        phrase = cleaned(query)
        if not phrase.strip():
            raise QueryError(
                f"GLIP's raw protocol drops brackets and underscores, and leaves nothing of {query!r}."
            )
        return phrase

    def raw_selection(self, candidates: Candidates) -> Pairs:
        return authors_selection(candidates)

    def _encode(self, prompt: Prompt) -> tuple[Any, np.ndarray]:
        (tokens,) = self.run("text", prompt.ids)
        return tokens, prompt.shares


def _resized(size: Size) -> Size:
    return fit_short_side(size, _SHORT_SIDE, _LONGEST_SIDE)
