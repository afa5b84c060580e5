"""The work on a run of images, the same in this process and on a cluster's worker."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from zoo.errors import ImageError, ZooError, brief
from zoo.folders import is_url
from zoo.labelling.copying import stage_image
from zoo.labelling.planning import Task
from zoo.labelling.workspace import Item, Record
from zoo.sources import Source

if TYPE_CHECKING:
    from zoo.detector import Detector

_WRITERS = 2
_MOST_WAITING = 16


class Annotator(Protocol):
    """What a command makes of each image. It is pickled for a cluster."""

    def __call__(
        self, detector: "Detector", images: Iterable[Source], on_error: Callable[[ImageError], None]
    ) -> Iterator[Record]:
        """As `Detector.predict_many`: lazy, in order, and with an unreadable image given to `on_error`."""


class Done(NamedTuple):
    item: Item
    staged: Path


Outcome = Done | ImageError


@dataclass(frozen=True)
class Work:
    annotator: Annotator
    staging: Path
    link: bool

    def run(self, detector: "Detector", tasks: Iterable[Task]) -> Iterator[Outcome]:
        """Other threads decode the next images and copy the last ones while the model runs."""
        started: deque[tuple[Task, Source]] = deque()
        waiting: deque[Future[Outcome]] = deque()
        failures: deque[ImageError] = deque()

        def sources() -> Iterator[Source]:
            for task in tasks:
                source = Source(task.source)
                try:
                    started.append((task, source.read() if is_url(task.source) else source))  # Fetched once.
                except ImageError as error:
                    failures.append(error)
                else:
                    yield started[-1][1]

        def skip(error: ImageError) -> None:
            started.popleft()
            failures.append(error)

        with ThreadPoolExecutor(_WRITERS, "zoo-write") as pool:
            for record in self.annotator(detector, sources(), skip):
                waiting.append(pool.submit(self._stage, *started.popleft(), record))
                while waiting and (waiting[0].done() or len(waiting) > _MOST_WAITING):
                    yield waiting.popleft().result()
                while failures:
                    yield failures.popleft()
            yield from (outcome.result() for outcome in waiting)
            yield from failures

    def _stage(self, task: Task, source: Source, record: Record) -> Outcome:
        item = task.item._replace(record=record)
        if item.frame is not None:
            return Done(item, Path(task.source))
        try:
            return Done(item, stage_image(source, Path(item.image).suffix, self.staging, self.link))
        except ImageError as error:
            return error
        except OSError as error:
            raise ZooError(f"Cannot copy {task.source} into the data set: {brief(error)}.") from error
