"""OpenSeeD gives 300 queries, each with a box, a mask and a score for every label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from zoo import QueryError
from zoo.plugin import (
    Candidates,
    Checkpoint,
    Competition,
    Limits,
    MaskLogits,
    Pairs,
    PrefixTree,
    Runtime,
    Size,
    Stage,
    StagedModel,
    corners,
    note,
    to_numpy,
)
from zoo_openseed.labels import LabelEmbeddings
from zoo_openseed.sizes import SELECTED, SHORT_SIDE, frame, padded, resized
from zoo_openseed.wording import Wording

_DETECTIONS = 100
# Selection compares each label with up to 24,000 cells. This many hold all of LVIS, and take 0.2 GB.
_LABELS_PER_PASS = 2000
_COCO_SUFFIXES = ("-other", "-merged", "-stuff")


class OpenSeed(StagedModel):
    resolution = SHORT_SIDE
    competition = Competition(temperature=0.06, threshold=0.25, min_overlap=0.8)

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.wording = Wording.of(checkpoint)
        self.tokenizer = self.wording.tokenizer
        self.limits = Limits(
            tokens_per_query=self.wording.longest_label,
            queries_per_pass=_LABELS_PER_PASS,
            raw_in_one_pass=True,
        )
        # Runtimes round differently, and a result must not depend on which of them ran first.
        maker = f"{type(runtime).__name__}-{runtime.device.partition(':')[0]}"
        self._embeddings = LabelEmbeddings(self._embed, checkpoint.cache_folder / "labels" / maker)

    def build_stages(self) -> Mapping[str, Stage]:
        from zoo_openseed.stages import build

        return build(self.checkpoint)

    def prepare(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize(resized(image.size), Image.Resampling.BILINEAR))

    def encode_images(self, pixels: np.ndarray) -> Sequence[Any]:
        return self.run("image", pixels)

    def encode_text(self, phrases: Sequence[str]) -> Any:
        self._note_cuts(phrases)
        return self._embeddings(phrases)

    def match(self, features: Sequence[Any], text: Any, sizes: Sequence[Size]) -> list[Candidates]:
        no_prompts = text[:0], np.zeros((0, 4), np.float32)
        boxes, scores, embeddings = map(to_numpy, self.run("match", text, *no_prompts, *features[1:]))
        return [
            Candidates(
                corners(boxes[n], frame(size)),
                scores[n],
                self._masks(embeddings[n], [level[n : n + 1] for level in features], size),
                details=size,
                instances=SELECTED,
            )
            for n, size in enumerate(sizes)
        ]

    def mask_boxes(
        self, features: Sequence[Any], text: Any, boxes: np.ndarray, phrases: np.ndarray, size: Size
    ) -> MaskLogits:
        return self.decode_prompts(features, text, boxes, phrases, size)[1]

    def decode_prompts(
        self, features: Sequence[Any], text: Any, boxes: np.ndarray, phrases: np.ndarray, size: Size
    ) -> tuple[np.ndarray, MaskLogits]:
        """Conditioned mask decoding: the boxes as the decoder refined them, and their masks."""
        starts, ends = np.split(boxes / np.array(frame(size) * 2), 2, axis=1)
        centred = np.hstack([(starts + ends) / 2, ends - starts], dtype=np.float32)
        outputs = self.run("match", text, text[phrases], centred, *features[1:])
        refined, _, embeddings = (to_numpy(output)[0, output.shape[1] - len(boxes) :] for output in outputs)
        return corners(refined, frame(size)), self._masks(embeddings, features, size)

    def raw_phrase(self, query: str) -> str:
        phrase = query
        for suffix in _COCO_SUFFIXES:
            phrase = phrase.replace(suffix, "")
        if not phrase.strip():
            dropped = ", ".join(_COCO_SUFFIXES)
            raise QueryError(f"OpenSeeD's raw protocol drops {dropped}, and leaves nothing of {query!r}.")
        return phrase

    def raw_selection(self, candidates: Candidates) -> Pairs:
        assert isinstance(candidates.masks, MaskLogits)
        pairs = candidates.best_pairs(_DETECTIONS)
        certainty = candidates.masks.certainty(pairs.rows, candidates.details)
        return replace(pairs, scores=pairs.scores * certainty)

    def _masks(self, embeddings: np.ndarray, features: Sequence[Any], size: Size) -> MaskLogits:
        @cache
        def mask_features() -> Any:
            return self.run("mask_features", *features[:2])[0]

        def maps(rows: np.ndarray) -> Any:
            return self.run("masks", embeddings[rows], mask_features())[0]

        return MaskLogits(maps, padded=padded(size), content=resized(size), cubic=True)

    def _embed(self, label: str) -> np.ndarray:
        return to_numpy(self.run("text", *PrefixTree.of(self.wording.prompts(label)))[0])

    def _note_cuts(self, phrases: Sequence[str]) -> None:
        if cut := [phrase for phrase in phrases if self.wording.cuts(phrase)]:
            others = f" and {len(cut) - 1} more" if len(cut) > 1 else ""
            reads = f"{self.checkpoint.entry.name} puts labels into prompts of {self.wording.context} tokens"
            note(f"{reads}, some of which cut off the end of {cut[0]!r}{others}.")
