"""MDETR reads one text at a time. It gives 100 boxes, and each points at some tokens or at "no object"."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from zoo.plugin import (
    Ability,
    Answer,
    Candidates,
    Checkpoint,
    Limits,
    Pairs,
    Runtime,
    Size,
    Stage,
    StagedModel,
    corners,
    fit_short_side,
    resize_bilinear,
    to_numpy,
)
from zoo_mdetr.answers import VOCABULARY_FILE, Vocabulary, best_answer, read_vocabulary
from zoo_mdetr.captions import Span, assign_spans

_SHORT_SIDE = 800
_LONGEST_SIDE = 1333
# The mask head needs some 30 MB for each query.
_MASKS_AT_ONCE = 4


@dataclass(frozen=True)
class Reading:
    """What the network makes of one image with one text."""

    candidates: Candidates
    """With one column of scores."""
    pointers: np.ndarray
    """(100, 256): the probability of each token position, and last of "no object"."""
    answers: Sequence[np.ndarray]
    """With answer heads: the probabilities of the types of question, and then of each type's answers."""


class Mdetr(StagedModel):
    tokenizer: Tokenizer
    resolution = _SHORT_SIDE
    # A box can point at positions 0 to 254, and the first is the start mark's.
    limits = Limits(tokens_per_query=254)

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.tokenizer = checkpoint.tokenizer()

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_mdetr.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize(_input_size(image.size), Image.Resampling.BILINEAR))

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        (phrase,) = phrases
        return self.run("text", np.array([self.tokenizer.encode(phrase).ids], np.int64))

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        return [reading.candidates for reading in self.read(features, text, sizes)]

    def match_caption(
        self, features: Sequence[Any], caption: str, spans: Sequence[Span], size: Size
    ) -> Candidates:
        (reading,) = self.read(features, self.encode_text([caption]), [size])
        offsets = self.tokenizer.encode(caption).offsets
        chosen, meant = assign_spans(reading.pointers[:, :-1], offsets, spans)
        scores = reading.candidates.scores * (chosen[:, None] == np.arange(len(spans)))
        return replace(reading.candidates, scores=scores * meant[:, None], details=scores)

    def answer_question(self, features: Sequence[Any], question: str, size: Size) -> Answer:
        (reading,) = self.read(features, self.encode_text([question]), [size])
        return Answer(*best_answer(reading.answers, self._vocabulary), reading.candidates)

    def raw_phrase(self, query: str) -> str:
        return re.sub(r"\(.*\)", "", query).replace("_", " ").replace("  ", " ")

    def raw_selection(self, candidates: Candidates) -> Pairs:
        """All 100 boxes with their scores, even those about words of a caption that no phrase holds."""
        if candidates.details is not None:
            candidates = replace(candidates, scores=candidates.details)
        return candidates.best_phrase_per_box()

    def read(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Reading]:
        image, *mask_features = features
        outputs = self.run("match", image, *text)
        has_masks = Ability.MASKS in self.checkpoint.entry.abilities
        boxes, pointers, *answers = map(to_numpy, outputs[:-2] if has_masks else outputs)
        readings = []
        for n, size in enumerate(sizes):
            masks: Callable[[np.ndarray, Size], Iterator[np.ndarray]] | None = None
            if has_masks:
                queries, memory = (output[n] for output in outputs[-2:])
                maps = [level[n : n + 1] for level in mask_features]
                masks = partial(self._masks, queries, memory, maps, _input_size(size))
            candidates = Candidates(corners(boxes[n], size), 1 - pointers[n, :, -1:], masks)
            readings.append(Reading(candidates, pointers[n], [head[n] for head in answers]))
        return readings

    def _masks(
        self, queries: Any, memory: Any, maps: Sequence[Any], input_size: Size, rows: np.ndarray, size: Size
    ) -> Iterator[np.ndarray]:
        chosen = to_numpy(queries)[rows]
        for start in range(0, len(chosen), _MASKS_AT_ONCE):
            (logits,) = self.run("masks", chosen[start : start + _MASKS_AT_ONCE], memory, *maps)
            for mask in to_numpy(logits)[:, 0]:
                yield resize_bilinear(mask, input_size, size) > 0

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.checkpoint.file(VOCABULARY_FILE))


def _input_size(size: Size) -> Size:
    return fit_short_side(size, _SHORT_SIDE, _LONGEST_SIDE)
