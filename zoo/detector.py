"""The one interface to every model."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Unpack

import numpy as np
from PIL import Image

from zoo.catalogue import Entry
from zoo.detections import Detections
from zoo.engine import Engine, Job, Result
from zoo.errors import ImageError, UsageError
from zoo.family import Ability
from zoo.memo import Memo
from zoo.model import Model
from zoo.query.answer import answer, masks_of
from zoo.query.plan import Plan, make_plan, plan_caption, plan_question
from zoo.query.reading import Queries, distinct
from zoo.request import Request, Settings, require_ability
from zoo.sources import ImageInput, Source

_REMEMBERED_PLANS = 64


OnError = Callable[[ImageError], None] | None


class Detector:
    """A loaded model, from `zoo.load`. Threads may share it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._engine = Engine(model)
        self._plans: Memo[Plan] = Memo(_REMEMBERED_PLANS)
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

    def __repr__(self) -> str:
        return f"<Detector {self.name} on {self.device}, {self.runtime}, {self.precision}>"

    def _queries(self, queries: Queries, settings: Settings) -> Request:
        key = distinct(queries), bool(settings.get("raw"))
        plan = self._plans.get_or_make(key, partial(make_plan, self._model, *key))
        return Request.of(self.entry, plan, settings)

    def _caption(self, caption: str, phrases: Queries, settings: Settings) -> Request:
        require_ability(self.entry, Ability.CAPTIONS)
        plan = plan_caption(self._model, distinct([caption])[0], distinct(phrases), bool(settings.get("raw")))
        return Request.of(self.entry, plan, settings)

    def _question(self, question: str, settings: Settings) -> Request:
        require_ability(self.entry, Ability.QUESTIONS)
        plan = plan_question(self._model, distinct([question])[0], bool(settings.get("raw")))
        return Request.of(self.entry, plan, settings)

    def _one(self, image: ImageInput, request: Request) -> Detections:
        return self._run([self._engine.load(Source.of(image), request.plan.raw, remember=True)], request)[0]

    def _stream(
        self, images: Iterable[ImageInput], request: Request, on_error: OnError
    ) -> Iterator[Detections]:
        batch: list[Job] = []
        for loading in self._load_ahead(images, request.plan.raw):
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

    def _load_ahead(self, images: Iterable[ImageInput], raw: bool) -> Iterator[Future[Job]]:
        batch_size = self._engine.batch_size
        ahead: deque[Future[Job]] = deque()
        pool = ThreadPoolExecutor(min(batch_size + 1, os.cpu_count() or 1), "zoo-decode")
        try:
            for image in images:
                try:
                    ahead.append(pool.submit(self._engine.load, Source.of(image), raw))
                except ImageError as error:
                    ahead.append(Future())
                    ahead[-1].set_exception(error)
                if len(ahead) > 2 * batch_size:
                    yield ahead.popleft()
            while ahead:
                yield ahead.popleft()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _run(self, jobs: Sequence[Job], request: Request) -> list[Detections]:
        results = self._engine.run(jobs, request.plan.passes)
        return [self._detections(job, passes, request) for job, passes in zip(jobs, results, strict=True)]

    def _detections(self, job: Job, passes: Sequence[Result], request: Request) -> Detections:
        plan = request.plan
        chosen = answer(self._model, plan, passes, job.size, request.threshold, request.top)
        return Detections(
            boxes=chosen.boxes,
            scores=chosen.scores,
            labels=chosen.labels,
            masks=masks_of(chosen, passes, job.size) if request.masks else None,
            answer=passes[0].answer,
            answer_score=passes[0].answer_score,
            width=job.size[0],
            height=job.size[1],
            model=self.name,
            image=job.source.name,
            queries=plan.queries,
            assumes_presence=self.entry.assumes_presence,
            source=job.source.for_later(),
        )


def _several(images: Iterable[ImageInput]) -> Iterable[ImageInput]:
    one_array = isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype.kind not in "UO"
    if one_array or isinstance(images, str | bytes | os.PathLike | Image.Image):
        raise UsageError("This method takes several images. For one, call predict, ground or ask.")
    return images
