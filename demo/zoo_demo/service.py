"""What the page and the API share: the models, the files, and each visitor's last result."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from typing import Any

from cachetools import TTLCache

from zoo.catalogue import Entry
from zoo.detections import Detections
from zoo.detector import Detector
from zoo.errors import QueryError, WeightsError, ZooError, brief
from zoo.family import Ability
from zoo.notes import logger
from zoo.request import Settings, default_threshold, segment_labels
from zoo.sources import Source
from zoo_demo import limits
from zoo_demo.files import Files
from zoo_demo.results import Result, Search
from zoo_demo.shelf import Shelf
from zoo_demo.tasks import MODES, Task

# The model runs one request at a time. The others meanwhile decode, draw, or wait for a download.
MODEL_QUEUE: dict[str, Any] = {"concurrency_id": "models", "concurrency_limit": 4}
_FOLDERS = re.compile(r"(?<![^\s(])(?:[A-Za-z]:)?[/\\](?:[^/\\:()]+[/\\])+")


class Service:
    def __init__(self, shelf: Shelf, files: Files, *, raw: bool = False, own_weights: bool = False) -> None:
        self.shelf, self.files, self.raw, self._own_weights = shelf, files, raw, own_weights
        self._turn = Lock()
        self._lock = Lock()
        self._results: TTLCache[str | None, Result] = TTLCache(
            limits.KEPT_RESULT_BYTES,
            limits.KEPT_MINUTES * 60,
            getsizeof=lambda result: result.bytes,
        )

    def threshold(self, entry: Entry, task: Task = Task.FIND) -> float:
        return default_threshold(entry, self.raw, MODES.get(task))

    def options(self, entry: Entry) -> list[str]:
        """Those of `zoo demo` that another command needs in order to give the same answers."""
        options = ["--raw"] if self.raw else []
        if self._own_weights and entry is self.shelf.first.entry:
            options += ["--weights", self.shelf.first.weights.name]
        for name in ("precision", "runtime"):
            if (value := getattr(self.shelf.choice, name)) != "auto":
                options += [f"--{name}", value]
        return options

    def predict(self, entry: Entry, image: bytes, queries: Sequence[str]) -> Detections:
        detector = self.shelf.fetch(entry).detector.result()
        with self._turn:
            return detector.predict(image, queries, raw=self.raw)

    def search_frame(
        self, detector: Detector, frame: Source, queries: Sequence[str], threshold: float
    ) -> Detections:
        """Other visitors get their turns between frames."""
        with self._turn:
            [found] = detector.predict_many(
                [frame], queries, threshold=threshold, top=limits.SHOWN_BOXES, raw=self.raw
            )
        return found

    def check(self, search: Search) -> None:
        """Refuse now what would otherwise fail after a long download."""
        self.require_text(search.entry, search.texts + search.stuff)
        segment_labels(search.texts, search.stuff, None)
        search.upload.read()

    def require_text(self, entry: Entry, texts: Sequence[str]) -> None:
        if not texts and Ability.FIXED_CLASSES not in entry.abilities:
            raise QueryError("Type what to look for, such as: red car, bicycle")

    def run(self, search: Search, detector: Detector, *, afresh: bool = False) -> Result:
        """`afresh` reuses no image features, so that the times of several models are comparable."""
        image = search.upload.read()
        settings = Settings(threshold=0, top=search.top, raw=self.raw, masks=search.masks)
        with self._turn:
            start = time.perf_counter()
            if search.task == Task.ASK:
                found = detector.ask(image, search.texts[0], **settings)
            elif search.task == Task.GROUND:
                found = detector.ground(image, search.texts[0], **settings)
            elif search.task in MODES:
                found = detector.segment(
                    image, search.texts, stuff=search.stuff, mode=MODES[search.task], **settings
                )
            elif afresh:
                known = [query for query in search.texts if query not in search.left_out]
                [found] = detector.predict_many([image], known, **settings)
                # So that a query has the same colour for every model.
                found = replace(found, queries=search.texts or found.queries)
            else:
                # All of a model's classes would be a thousand explanations that nobody asked for.
                settings["explain"] = bool(search.texts) and not self.raw
                found = detector.predict(image, search.texts, **settings)
            seconds = time.perf_counter() - start
        return Result(search, found, seconds, f"{detector.device}, {detector.runtime}, {detector.precision}")

    def keep(self, visitor: str | None, result: Result | None) -> None:
        with self._lock:
            self._results.pop(visitor, None)
            if result:
                self._results[visitor] = result

    def kept(self, visitor: str | None) -> Result | None:
        with self._lock:
            if result := self._results.get(visitor):
                self._results[visitor] = result  # Its time starts again.
            return result

    def sweep(self) -> None:
        with self._lock:
            self._results.expire()
        self.files.sweep()


def explain(error: Exception) -> str:
    """One line for the visitor. A fault in the program is also told in full to whoever runs the server."""
    if isinstance(error, WeightsError):  # These name files on the server.
        logger.warning("%s", error)
        return _FOLDERS.sub("", str(error))
    if isinstance(error, ZooError):
        return str(error)
    logger.error("A request failed: %s: %s", type(error).__name__, brief(error), exc_info=error)
    return f"Something went wrong on the server ({type(error).__name__}). Its log has the details."
