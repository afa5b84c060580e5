"""Running a model's steps: what can be reused, what shares a batch, and what to do when the device fails."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from zoo.candidates import Answer, Candidates
from zoo.errors import PluginError, WeightsError, ZooError
from zoo.mask_logits import NotFiniteError
from zoo.masks import Masks
from zoo.memo import Memo
from zoo.model import Model, Size, StagedModel
from zoo.notes import note
from zoo.query.colours import swatch
from zoo.query.passes import Caption, Pass, Question, columns
from zoo.runtimes.base import to_numpy
from zoo.sources import Source

_REMEMBERED_FEATURE_BYTES = 128 * 2**20
_REMEMBERED_IMAGES = 16
_REMEMBERED_PASSES = 512

Passes = Sequence[Pass]
_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True)
class Result(Candidates):
    """A pass's candidates on the host, in pixels of the original image."""

    answer: str | None = None
    answer_score: float | None = None


@dataclass(frozen=True)
class Job:
    """One image on its way through the model. It has pixels, or features from an earlier query."""

    source: Source
    raw: bool
    size: Size
    seen_size: Size
    """Of the image that the model was given, which for a large photo is smaller."""
    pixels: np.ndarray | None = None
    features: Sequence[Any] | None = None
    key: Hashable = None
    """Set when the features are to be kept."""
    swatch: Image.Image | None = None
    """A small copy of the image, for a checkpoint whose colours are checked against the pixels."""


class Engine:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.batch_size = model.runtime.batch_size
        self._images: Memo[Job] = Memo(_REMEMBERED_FEATURE_BYTES, _weight)
        self._texts: Memo[Any] = Memo(_REMEMBERED_PASSES)
        self._float32: Engine | None = None
        self._lock = Lock()

    def load(self, source: Source, raw: bool, *, remember: bool = False) -> Job:
        """Read, decode and prepare an image. Any thread may do this while the model runs."""
        source = source.read()
        key = (source.fingerprint(), raw) if remember else None
        if key and (earlier := self._images.get(key)):
            return replace(earlier, source=source)
        picture = source.picture(resolution=None if raw else self.model.resolution, colour_profile=not raw)
        image = picture.image
        small = swatch(image) if self.model.checkpoint.entry.judging.pixels and not raw else None
        return Job(source, raw, picture.size, image.size, self.model.prepare(image), key=key, swatch=small)

    def run(self, jobs: Sequence[Job], passes: Passes) -> list[list[Result]]:
        """For each job, the candidates of each pass."""
        groups: dict[Hashable, list[int]] = {}
        for number, job in enumerate(jobs):
            groups.setdefault(number if job.pixels is None else job.pixels.shape, []).append(number)
        results: dict[int, list[Result]] = {}
        for waiting in groups.values():
            while waiting:
                batch = waiting[: self.batch_size]
                forward = partial(self._forward, [jobs[number] for number in batch], passes)
                if found := self._attempt(forward, len(batch)):
                    results.update(zip(batch, found, strict=True))
                    waiting = waiting[len(batch) :]
        return [
            results[number] if all(map(_is_finite, results[number])) else self._again_in_float32(job, passes)
            for number, job in enumerate(jobs)
        ]

    def mask_boxes(self, job: Job, boxes: np.ndarray, columns: np.ndarray, phrases: tuple[str, ...]) -> Masks:
        """`boxes` are in pixels of the original image, and `columns` index the phrases, if there are any."""
        try:
            return self._attempt(lambda: [self._mask_boxes(job, boxes, columns, phrases)], 1)[0]
        except NotFiniteError:
            exact = self._in_float32()
            return exact.mask_boxes(exact.load(job.source, job.raw), boxes, columns, phrases)

    def _mask_boxes(
        self, job: Job, boxes: np.ndarray, columns: np.ndarray, phrases: tuple[str, ...]
    ) -> Masks:
        features, text = self._features([job]), self._text(phrases) if phrases else None
        seen = (boxes * np.divide(job.seen_size * 2, job.size * 2)).astype(np.float32)
        with self._computing():
            make = self.model.mask_boxes(features, text, seen, columns, job.seen_size)
            try:
                masks = Masks.encode(make(np.arange(len(boxes)), job.size), *job.size)
                if len(masks) != len(boxes):
                    raise ValueError(f"it gave {len(masks)} for {len(boxes)}")
            except ValueError as error:
                raise PluginError(f"mask_boxes() must give one mask for each box: {error}.") from error
        return masks

    def _attempt(self, forward: Callable[[], list[_Outcome]], count: int) -> list[_Outcome]:
        """The batch's results, or none after halving the batch size for want of memory."""
        runtime = self.model.runtime
        try:
            return forward()
        except Exception as error:
            if not runtime.recover_from(error):
                raise
        self._images.clear()
        if count == 1:
            name = self.model.checkpoint.entry.name
            raise ZooError(f"{runtime.device} has too little free memory to run {name}. Try --device cpu.")
        self.batch_size = count // 2
        note(f"{runtime.device} ran out of memory. Going on with batches of {self.batch_size}.")
        return []

    def _features(self, jobs: Sequence[Job]) -> Sequence[Any]:
        first, model = jobs[0], self.model
        features = first.features
        if features is None and first.key and len(jobs) == 1 and (kept := self._images.get(first.key)):
            features = kept.features
        if features is None:
            features = model.encode_images(np.stack([job.pixels for job in jobs]))  # type: ignore[misc]
            if first.key and len(jobs) == 1:
                self._images.put(
                    first.key, replace(first, source=Source(None), pixels=None, features=features)
                )
        return features

    def _text(self, phrases: tuple[str, ...]) -> Any:
        return self._texts.get_or_make(phrases, partial(self.model.encode_text, phrases))

    def _computing(self) -> AbstractContextManager[Any]:
        # Stages enter this context by themselves, and a process that runs only graphs has no torch.
        return nullcontext() if isinstance(self.model, StagedModel) else self.model.runtime.computing()

    def _forward(self, jobs: Sequence[Job], passes: Passes) -> list[list[Result]]:
        features = self._features(jobs)
        results: list[list[Result]] = [[] for _ in jobs]
        for asked in passes:
            found = self._match(features, asked, [job.seen_size for job in jobs])
            for job, result, outcome in zip(jobs, results, found, strict=True):
                result.append(self._on_host(outcome, job, columns(asked)))
        return results

    def _match(
        self, features: Sequence[Any], asked: Pass, sizes: list[Size]
    ) -> Sequence[Candidates | Answer]:
        model = self.model
        if not isinstance(asked, Caption | Question):
            return model.match(features, self._text(asked), sizes)
        images = [([tensor[row : row + 1] for tensor in features], size) for row, size in enumerate(sizes)]
        with self._computing():
            if isinstance(asked, Question):
                return [model.answer_question(one, asked.text, size) for one, size in images]
            return [model.match_caption(one, asked.text, asked.spans, size) for one, size in images]

    def _on_host(self, outcome: Candidates | Answer, job: Job, phrases: int) -> Result:
        candidates = outcome.candidates if isinstance(outcome, Answer) else outcome
        family = self.model.checkpoint.entry.family.name
        if not isinstance(candidates, Candidates):
            raise PluginError(
                f"Family {family!r} gave a {type(candidates).__name__}. Give Candidates(boxes, scores)."
            )
        boxes, scores = to_numpy(candidates.boxes), to_numpy(candidates.scores)
        if not boxes.size and not scores.size:
            boxes, scores = boxes.reshape(0, 4), scores.reshape(0, phrases)
        if boxes.shape[1:] != (4,) or scores.shape != (len(boxes), phrases):
            raise PluginError(
                f"Family {family!r} gave boxes of shape {boxes.shape} and "
                f"scores of shape {scores.shape}. Give (N, 4) and (N, {phrases}), a column per phrase."
            )
        boxes = boxes * np.divide(job.size * 2, job.seen_size * 2, dtype=np.float32)
        answer = (outcome.text, float(outcome.score)) if isinstance(outcome, Answer) else (None, None)
        return Result(boxes, scores, candidates.masks, candidates.details, candidates.instances, *answer)

    def _again_in_float32(self, job: Job, passes: Passes) -> list[Result]:
        exact = self._in_float32()
        return exact.run([exact.load(job.source, job.raw)], passes)[0]

    def _in_float32(self) -> "Engine":
        checkpoint, runtime = self.model.checkpoint, self.model.runtime
        if runtime.precision == "float32":
            raise WeightsError(f"{checkpoint.weights} gives results that are not finite. Is it damaged?")
        with self._lock:
            if self._float32 is None:
                note(f"A result was not finite in {runtime.precision}. Such images are run again in float32.")
                self._float32 = Engine(type(self.model)(checkpoint, replace(runtime, precision="float32")))
        return self._float32


def _is_finite(result: Result) -> bool:
    return all(
        np.isfinite(values).all() for values in (result.boxes, result.scores, result.answer_score or 0)
    )


def _weight(job: Job) -> int:
    size = sum(getattr(tensor, "nbytes", 0) for tensor in job.features or ())
    return max(size, _REMEMBERED_FEATURE_BYTES // _REMEMBERED_IMAGES)
