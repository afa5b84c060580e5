"""The one interface to every model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from PIL import Image

from zoo.ahead import loaded_ahead
from zoo.box_masks import Provider, masks_for, read_boxes
from zoo.boxes import clip
from zoo.catalogue import Entry
from zoo.checkpoint import Checkpoint
from zoo.detections import Detections
from zoo.engine import Engine, Job, Result
from zoo.errors import ImageError, UsageError
from zoo.family import Ability, Mode
from zoo.masks import Masks
from zoo.memo import Memo
from zoo.model import Model
from zoo.query.answer import answer, masks_of
from zoo.query.evidence import Evidence
from zoo.query.plan import Plan, make_plan, plan_caption, plan_question
from zoo.query.reading import Queries, distinct
from zoo.request import Request, Settings, require_ability, require_vocabulary, segment_labels
from zoo.segment_answer import map_segments, plan_map, without_stuff
from zoo.sources import ImageInput, Source
from zoo.tiling import Merged, masks_in_tiles, run_tiles, tiles_for

_REMEMBERED_PLANS = 64
_TILED_SWATCH = 2048

OnError = Callable[[ImageError], None] | None


class Detector:
    """A loaded model, from `zoo.load`. Threads may share it."""

    def __init__(self, model: Model, provider: Provider | None = None) -> None:
        self._model, self._provider = model, provider
        self._engine = Engine(model)
        self._plans: Memo[Plan] = Memo(_REMEMBERED_PLANS)
        self.checkpoint = model.checkpoint
        self.entry: Entry = model.checkpoint.entry
        self.name = self.entry.name
        self.device = model.runtime.device
        self.runtime = model.runtime.name
        self.precision = model.runtime.precision
        self.classes: Sequence[str] = tuple(model.classes)
        """Empty for an open vocabulary."""

    def predict(self, image: ImageInput, queries: Queries = None, **settings: Unpack[Settings]) -> Detections:
        """Find what the queries describe. Another query on a recent image reuses that image's features."""
        return self._one(image, self._queries(queries, settings))

    def predict_many(
        self,
        images: Iterable[ImageInput],
        queries: Queries = None,
        *,
        on_error: OnError = None,
        **settings: Unpack[Settings],
    ) -> Iterator[Detections]:
        """`predict` for each image, lazily and in order. Decoding overlaps with the model.

        An unreadable image raises when its turn comes, or is given to `on_error` and skipped.
        """
        return self._stream(_several(images), self._queries(queries, settings), on_error)

    def ground(
        self, image: ImageInput, caption: str, *, phrases: Queries = None, **settings: Unpack[Settings]
    ) -> Detections:
        """Find the things that a sentence names. `phrases`, which must stand in it, say which."""
        return self._one(image, self._caption(caption, phrases, settings))

    def ground_many(
        self,
        images: Iterable[ImageInput],
        caption: str,
        *,
        phrases: Queries = None,
        on_error: OnError = None,
        **settings: Unpack[Settings],
    ) -> Iterator[Detections]:
        return self._stream(_several(images), self._caption(caption, phrases, settings), on_error)

    def ask(self, image: ImageInput, question: str, **settings: Unpack[Settings]) -> Detections:
        """Answer a question. The result has `answer`, and boxes that are labelled with the question."""
        return self._one(image, self._question(question, settings))

    def ask_many(
        self,
        images: Iterable[ImageInput],
        question: str,
        *,
        on_error: OnError = None,
        **settings: Unpack[Settings],
    ) -> Iterator[Detections]:
        return self._stream(_several(images), self._question(question, settings), on_error)

    def segment(
        self,
        image: ImageInput,
        things: Queries = None,
        *,
        stuff: Queries = None,
        mode: str | None = None,
        **settings: Unpack[Settings],
    ) -> Detections:
        """One detection for each segment. The mode is by default panoptic with `stuff`, or else instance."""
        return self._one(image, self._segments(things, stuff, mode, settings))

    def segment_many(
        self,
        images: Iterable[ImageInput],
        things: Queries = None,
        *,
        stuff: Queries = None,
        mode: str | None = None,
        on_error: OnError = None,
        **settings: Unpack[Settings],
    ) -> Iterator[Detections]:
        return self._stream(_several(images), self._segments(things, stuff, mode, settings), on_error)

    def mask(self, image: ImageInput, boxes: Any, labels: Queries = None, *, raw: bool = False) -> Detections:
        """Masks for boxes that you already have, in their order and without scores."""
        maker = self._mask_maker()
        rows, names = read_boxes(boxes, labels)
        engine = self._mask_engine()
        job = engine.load(Source.of(image), raw, remember=True)
        if len(outside := rows[((rows[:, :2] >= job.size) | (rows[:, 2:] < 0)).any(axis=1)]):
            raise UsageError(
                f"The box {outside[0].tolist()} is outside the image, which is {job.size[0]} x {job.size[1]}."
            )
        rows = clip(rows, job.size)
        return Detections(
            boxes=rows,
            scores=np.full(len(rows), np.nan, np.float32),
            labels=names,
            masks=masks_for(engine, job, rows, names),
            queries=distinct(names),
            **_about(job, maker),
        )

    def mask_checkpoint(self) -> Checkpoint:
        """Of the model that makes masks for boxes, which this loads."""
        return self._mask_engine().model.checkpoint

    def __repr__(self) -> str:
        return f"<Detector {self.name} on {self.device}, {self.runtime}, {self.precision}>"

    def _queries(self, queries: Queries, settings: Settings) -> Request:
        return self._request(self._plan(make_plan, distinct(queries), settings), settings)

    def _segments(self, things: Queries, stuff: Queries, mode: str | None, settings: Settings) -> Request:
        labels, stuff, mode = segment_labels(things, stuff, mode)
        if mode is not Mode.INSTANCE:
            require_ability(self.entry, Ability.SEGMENTATION)
        plan = self._plan(make_plan if mode is Mode.INSTANCE else plan_map, labels, settings)
        return self._request(plan, settings, mode, stuff)

    def _plan(self, make: Callable[..., Plan], queries: tuple[str, ...], settings: Settings) -> Plan:
        require_vocabulary(self.entry)
        key: tuple[Any, ...] = queries, bool(settings.get("raw"))
        if make is make_plan:
            key += (distinct(settings.get("rivals")),)
        return self._plans.get_or_make((make, key), partial(make, self._model, *key))

    def _request(
        self, plan: Plan, settings: Settings, mode: Mode | None = None, stuff: tuple[str, ...] = ()
    ) -> Request:
        request = Request.of(self.entry, plan, settings, mode, stuff)
        if request.masks and Ability.MASKS not in self.entry.abilities:
            self._mask_maker()  # Fails now if there is none, and not once something is found.
        return request

    def _mask_maker(self) -> str:
        """The name of the model that makes masks for boxes."""
        if self._provider and Ability.BOX_MASKS not in self.entry.abilities:
            return self._provider.entry().name
        require_ability(self.entry, Ability.BOX_MASKS)
        return self.name

    def _mask_engine(self) -> Engine:
        if self._provider and Ability.BOX_MASKS not in self.entry.abilities:
            return self._provider.detector()._engine
        return self._engine

    def _caption(self, caption: str, phrases: Queries, settings: Settings) -> Request:
        require_ability(self.entry, Ability.CAPTIONS)
        plan = plan_caption(self._model, distinct([caption])[0], distinct(phrases), bool(settings.get("raw")))
        return self._request(plan, settings)

    def _question(self, question: str, settings: Settings) -> Request:
        require_ability(self.entry, Ability.QUESTIONS)
        plan = plan_question(self._model, distinct([question])[0], bool(settings.get("raw")))
        return self._request(plan, settings)

    def _one(self, image: ImageInput, request: Request) -> Detections:
        return self._run([self._engine.load(Source.of(image), request.plan.raw, remember=True)], request)[0]

    def _stream(
        self, images: Iterable[ImageInput], request: Request, on_error: OnError
    ) -> Iterator[Detections]:
        batch: list[Job] = []
        # A model that makes masks only from boxes comes back for the image's features.
        abilities = self.entry.abilities
        twice = request.masks and Ability.BOX_MASKS in abilities and Ability.MASKS not in abilities
        load = partial(self._engine.load, raw=request.plan.raw, remember=twice)
        for loading in loaded_ahead(images, load, self._engine.batch_size):
            try:
                batch.append(loading.result())
            except ImageError as error:
                yield from self._run(batch, request)
                batch = []
                if on_error is None:
                    raise
                on_error(error)
            if len(batch) >= self._engine.batch_size:
                yield from self._run(batch, request)
                batch = []
        yield from self._run(batch, request)

    def _run(self, jobs: Sequence[Job], request: Request) -> list[Detections]:
        results = self._engine.run(jobs, request.plan.passes)
        return [self._detections(job, passes, request) for job, passes in zip(jobs, results, strict=True)]

    def _detections(self, job: Job, passes: Sequence[Result], request: Request) -> Detections:
        if request.mode in (Mode.SEMANTIC, Mode.PANOPTIC):
            fields = map_segments(self._model, request, passes[0], job.size)
        else:
            fields = self._instances(job, [result.foreground() for result in passes], request)
        found = Detections(
            answer=passes[0].answer,
            answer_score=passes[0].answer_score,
            queries=request.plan.queries,
            mode=request.mode,
            stuff=request.stuff,
            assumes_presence=self.entry.assumes_presence,
            **fields,
            **_about(job, self.name),
        )
        if self.entry.family.gives_confidence:
            return found
        return replace(found, scores=np.full(len(found), np.nan, np.float32))

    def _instances(self, job: Job, passes: Sequence[Result], request: Request) -> dict[str, Any]:
        model, swatch, top = self._model, job.swatch, None if request.stuff else request.top
        if tiles := tiles_for(job.size, model.resolution, request.tile):
            passes = run_tiles(self._engine, job, passes, request.plan.passes, tiles)
            model = Merged(model.checkpoint, model.runtime)
            if swatch and request.plan.contests:  # What only a tile finds is a speck in the usual one.
                swatch = job.source.picture(resolution=_TILED_SWATCH).image
        evidence = Evidence(request.plan, passes, job.size, swatch)
        chosen = answer(model, evidence, request.threshold, top, explain=request.explain)
        if request.stuff:
            chosen = without_stuff(chosen, request)
        fields: dict[str, Any] = {"boxes": chosen.boxes, "scores": chosen.scores, "labels": chosen.labels}
        fields["explanations"] = chosen.explanations
        if not request.masks:
            return fields
        if Ability.MASKS in self.entry.abilities:
            return fields | {"masks": masks_of(chosen, passes, job.size)}
        maker, masks = self._mask_maker(), Masks([], *job.size)
        if chosen.labels and tiles:
            masks = masks_in_tiles(self._mask_engine(), job, chosen.boxes, chosen.labels, tiles)
        elif chosen.labels:
            engine = self._mask_engine()
            if engine is not self._engine:
                job = engine.load(job.source, job.raw, remember=job.key is not None)
            masks = masks_for(engine, job, chosen.boxes, chosen.labels)
        return fields | {"masks": masks, "mask_model": None if maker == self.name else maker}


def _about(job: Job, model: str) -> dict[str, Any]:
    (width, height), source = job.size, job.source
    return {
        "width": width,
        "height": height,
        "model": model,
        "image": source.name,
        "frame": source.frame,
        "time": source.time,
        "source": source.for_later(),
    }


def _several(images: Iterable[ImageInput]) -> Iterable[ImageInput]:
    one_array = isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype.kind not in "UO"
    if one_array or isinstance(images, str | bytes | os.PathLike | Image.Image):
        raise UsageError("This method takes several images. For one, call predict, ground or ask.")
    return images
