"""Running a model over a data set. Each image's result is saved at once, and is never computed twice."""

import hashlib
import os
import tempfile
import time
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from zoo.boxes import non_maximum_suppression
from zoo.data import Dataset
from zoo.errors import ImageError, UsageError
from zoo.evaluate.found import Found, passing
from zoo.evaluate.scoring import MOST_DETECTIONS
from zoo.evaluate.wording import Wordings, questions, refusals
from zoo.journal import Journal, file_key, run_of
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.catalogue import Entry
    from zoo.detections import Detections
    from zoo.detector import Detector

Progress = Callable[[int, int], AbstractContextManager[Callable[[], None]]]
"""Takes how many images there are and how many are done. Its block gets a function to call after each."""


def no_progress(total: int, done: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a model is asked. What is None follows from the data set and the model."""

    metric: str | None = None
    raw: bool = False
    masks: bool = False
    tile: bool | int | None = None
    threshold: float | None = None
    top: int | None = None
    wordings: Wordings = field(default_factory=dict)
    fresh: bool = False
    """Discard the saved results of earlier runs."""

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"The threshold is {self.threshold!r}, and must be from 0 to 1.")


@dataclass(frozen=True)
class Run:
    found: Sequence[Found]
    threshold: float
    queries: int = 0
    refused: Mapping[str, str] = field(default_factory=dict)
    """Each query with the model's reason."""
    unreadable: Sequence[ImageError] = ()
    seconds: Sequence[float] = ()
    """For each image but those that warmed the model up."""


class _Task(NamedTuple):
    key: str
    path: Path
    queries: tuple[str, ...]


def run_model(
    detector: "Detector", dataset: Dataset, metric: str, protocol: Protocol, progress: Progress = no_progress
) -> Run:
    runner = _Runner(detector, metric, protocol)
    asked = questions(dataset, protocol.wordings)
    lists = {id(one): one for one in asked}  # Most data sets ask the same of every image.
    every = list(dict.fromkeys(query for one in lists.values() for query in one))
    refused = refusals(detector, every, protocol.raw)
    accepted = {key: tuple(query for query in one if query not in refused) for key, one in lists.items()}
    tasks = [
        _Task(file_key(sample.path, accepted[id(one)]), sample.path, accepted[id(one)])
        for sample, one in zip(dataset.samples, asked, strict=True)
    ]
    with runner.journal(dataset) as journal:
        needed = {task.key: task for task in tasks if task.queries}
        waiting = [
            task for key, task in needed.items() if not (key in journal and runner.suffices(journal[key]))
        ]
        if done := len(needed) - len(waiting):
            note(f"Reusing the saved results of {done:,} of {len(needed):,} images. --fresh starts over.")
        with progress(len(needed), done) as advance:
            unreadable = runner.run(waiting, journal, advance)
        found, seconds = [], []
        for task, one in zip(tasks, asked, strict=True):
            saved = journal.get(task.key)
            found.append(
                runner.restore(saved, [one[query] for query in task.queries]) if saved else Found.nothing()
            )
            seconds += [saved["seconds"]] if saved and saved["seconds"] else []
    return Run(found, runner.threshold, len(every), refused, unreadable, seconds)


def require_confidence(entry: "Entry") -> None:
    if not entry.family.gives_confidence:
        raise UsageError(
            f"{entry.name} gives no confidence, so it has no AP. Measure it on referring expressions."
        )


class _Runner:
    """One call without a threshold serves both AP and the default answer, which is the best part of it."""

    def __init__(self, detector: "Detector", metric: str, protocol: Protocol) -> None:
        from zoo.detections import no_threshold
        from zoo.request import default_threshold

        self._detector, self._protocol, self._referring = detector, protocol, metric == "referring"
        if not self._referring:
            require_confidence(detector.entry)
        usual = default_threshold(detector.entry, protocol.raw)
        self.threshold = usual if protocol.threshold is None else protocol.threshold
        if self.threshold and not detector.entry.family.gives_confidence:
            raise no_threshold(detector.name)
        self._top = 1 if self._referring else protocol.top or MOST_DETECTIONS[metric]
        self._settings: dict[str, Any] = {"raw": protocol.raw, "masks": protocol.masks, "tile": protocol.tile}
        self._whole_answer = bool(self.threshold) and not self._referring and protocol.top is None

    @contextmanager
    def journal(self, dataset: Dataset) -> Iterator[Journal]:
        """It lives with what else was made from the checkpoint, and is cleared with that."""
        detector = self._detector
        settings = [self._settings, self._top, self._referring]
        setup = [detector.name, detector.device, detector.runtime, detector.precision]
        name = ascii([str(dataset.path.resolve()), settings, *setup])
        folder = detector.checkpoint.cache_folder
        read_only = folder.exists() and not os.access(folder, os.W_OK)
        run = run_of(detector, masks=self._protocol.masks) | {"settings": settings}
        with tempfile.TemporaryDirectory() if read_only else nullcontext(str(folder)) as home:
            path = Path(home, "evaluations", hashlib.sha256(name.encode()).hexdigest()[:32])
            with Journal.open(path, run, restart=True, wait=True) as journal:
                if self._protocol.fresh:
                    journal.clear()
                yield journal

    def suffices(self, saved: Mapping[str, Any]) -> bool:
        """Whether it holds the whole default answer. Its "floor" is the score from which nothing was cut."""
        return not self._whole_answer or saved["floor"] <= self.threshold

    def run(self, tasks: Sequence[_Task], journal: Journal, advance: Callable[[], None]) -> list[ImageError]:
        unreadable, start = [], None
        for task, outcome in (self._one_by_one if self._referring else self._together)(tasks):
            if isinstance(outcome, ImageError):
                unreadable.append(outcome)
            else:
                journal.add(task.key, outcome | {"seconds": start and time.perf_counter() - start})
            advance()
            start = time.perf_counter()
        return unreadable

    def restore(self, saved: Mapping[str, Any], meanings: Sequence[Sequence[int]]) -> Found:
        """`meanings` has the classes that each query stands for."""
        table = np.frombuffer(b64decode(saved["table"]), "<f4").reshape(-1, 6)
        if not self._referring:
            reported = passing(table[:, 4], self.threshold).sum() if self._whole_answer else 0
            table = table[: max(self._top, reported)]
        found = Found(table[:, :4], table[:, 4], table[:, 5], saved["masks"])
        queries = found.classes.tolist()
        found = found[np.repeat(np.arange(len(found)), [len(meanings[query]) for query in queries])]
        classes = np.array([number for query in queries for number in meanings[query]], np.intp)
        # Two phrases for one class may both have found an object.
        kept = np.ones(len(found), bool)
        for number in np.unique(classes) if self._protocol.wordings else ():
            if len(set(found.classes[rows := classes == number])) > 1:
                kept[rows] = non_maximum_suppression(found.boxes[rows], self._detector.entry.nms_iou)
        return Found(found.boxes, found.scores, classes, found.masks)[kept]

    def _together(self, tasks: Sequence[_Task]) -> Iterator[tuple[_Task, dict[str, Any] | ImageError]]:
        failures: deque[ImageError] = deque()
        for queries, group in groupby(tasks, key=lambda task: task.queries):
            waiting = deque(group)
            paths = [task.path for task in waiting]
            for found in self._detector.predict_many(
                paths, queries, threshold=0, top=self._top, on_error=failures.append, **self._settings
            ):
                while failures:
                    yield waiting.popleft(), failures.popleft()
                task = waiting.popleft()
                floor = float(np.nextafter(found.scores[-1], np.float32(2))) if len(found) >= self._top else 0
                if not self.suffices({"floor": floor}):
                    floor = self.threshold
                    found = self._detector.predict(task.path, queries, threshold=floor, **self._settings)
                yield task, _stored([found], queries) | {"floor": floor}
            while failures:
                yield waiting.popleft(), failures.popleft()

    def _one_by_one(self, tasks: Sequence[_Task]) -> Iterator[tuple[_Task, dict[str, Any] | ImageError]]:
        """Each expression has a call of its own. The detector keeps the image's features between them."""
        for task in tasks:
            try:
                predict = self._detector.predict
                results = [
                    predict(task.path, query, threshold=0, top=1, **self._settings) for query in task.queries
                ]
            except ImageError as error:
                yield task, error
            else:
                yield task, _stored(results, task.queries)


def _stored(results: Sequence["Detections"], queries: Sequence[str]) -> dict[str, Any]:
    parts = [Found.of(found, queries) for found in results]
    table = np.concatenate([np.column_stack([part.boxes, part.scores, part.classes]) for part in parts])
    masks = None if parts[0].masks is None else [mask for part in parts for mask in part.masks or ()]
    return {"table": b64encode(table.astype("<f4").tobytes()).decode(), "masks": masks}
