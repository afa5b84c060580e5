"""The one interface to every model."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np
from PIL import Image

from zoo.candidates import Candidates
from zoo.catalogue import Entry
from zoo.detections import Detections
from zoo.engine import Engine, Job
from zoo.errors import ImageError, UsageError
from zoo.memo import Memo
from zoo.model import Model
from zoo.query.answer import answer
from zoo.query.plan import Plan, make_plan
from zoo.query.reading import Queries, distinct
from zoo.sources import ImageInput, Source

_REMEMBERED_PLANS = 64


@dataclass(frozen=True)
class _Request:
    plan: Plan
    threshold: float
    top: int | None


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

    def predict(
        self,
        image: ImageInput,
        queries: Queries = None,
        *,
        threshold: float | None = None,
        top: int | None = None,
        raw: bool = False,
    ) -> Detections:
        """Find what the queries describe. Another query on a recent image reuses that image's features.

        `threshold` replaces the checkpoint's own, and `top` keeps only the best few. `raw` follows the
        authors' evaluation protocol and nothing else.
        """
        request = self._request(queries, threshold, top, raw)
        return self._run([self._engine.load(Source.of(image), raw, remember=True)], request)[0]

    def predict_many(
        self,
        images: Iterable[ImageInput],
        queries: Queries = None,
        *,
        threshold: float | None = None,
        top: int | None = None,
        raw: bool = False,
        on_error: Callable[[ImageError], None] | None = None,
    ) -> Iterator[Detections]:
        """`predict` for each image, lazily and in order. Decoding overlaps with the model.

        An unreadable image raises when its turn comes, or is given to `on_error` and skipped.
        """
        one_array = isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype.kind not in "UO"
        if one_array or isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise UsageError("predict_many takes several images. For one, call predict.")
        return self._stream(images, self._request(queries, threshold, top, raw), on_error)

    def __repr__(self) -> str:
        return f"<Detector {self.name} on {self.device}, {self.runtime}, {self.precision}>"

    def _request(self, queries: Queries, threshold: float | None, top: int | None, raw: bool) -> _Request:
        if threshold is None:
            threshold = 0 if raw else self.entry.threshold
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise UsageError(f"The threshold is {threshold!r}, and must be from 0 to 1.")
        if top is not None and (not isinstance(top, Integral) or int(top) < 1):
            raise UsageError(f"top is {top!r}, and must be a whole number from 1 up.")
        listed = distinct(queries)
        plan = self._plans.get_or_make((listed, raw), partial(make_plan, self._model, listed, raw))
        return _Request(plan, float(threshold), top)

    def _stream(
        self, images: Iterable[ImageInput], request: _Request, on_error: Callable[[ImageError], None] | None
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

    def _run(self, jobs: Sequence[Job], request: _Request) -> list[Detections]:
        results = self._engine.run(jobs, request.plan.passes)
        return [self._detections(job, passes, request) for job, passes in zip(jobs, results, strict=True)]

    def _detections(self, job: Job, passes: Sequence[Candidates], request: _Request) -> Detections:
        plan = request.plan
        boxes, scores, labels = answer(self._model, plan, passes, job.size, request.threshold, request.top)
        return Detections(
            boxes=boxes,
            scores=scores,
            labels=labels,
            width=job.size[0],
            height=job.size[1],
            model=self.name,
            image=job.source.name,
            queries=plan.queries,
            assumes_presence=self.entry.family.assumes_presence,
            source=job.source.for_later(),
        )
