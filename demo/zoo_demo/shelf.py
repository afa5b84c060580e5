"""The models that visitors share: loaded once, and dropped by least recent use."""

import gc
import logging
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

from zoo.box_masks import Provider
from zoo.catalogue import Catalogue, Entry
from zoo.checkpoint import Checkpoint
from zoo.detector import Detector
from zoo.errors import UsageError, suggestion
from zoo.loading import load_checkpoint, provider_entry
from zoo.notes import logger
from zoo.obtaining import download_folder, has_weights, is_on_disk, obtain
from zoo.runtimes.choice import Choice
from zoo_demo.files import bytes_in
from zoo_demo.tasks import Task, tasks_of

# Beside its weights, a model holds working buffers and the features of recent images.
_MEMORY_PER_WEIGHT_BYTE = 2


@dataclass
class Loading:
    """A model on its way to the shelf. Everyone who waits for it sees the same progress."""

    entry: Entry
    detector: Future[Detector] = field(default_factory=Future)
    step: str = ""
    downloading: bool = False

    def progress(self) -> tuple[str, float | None]:
        """What is happening, and the fraction done where that is known."""
        entry = self.entry
        if self.step or not self.downloading:
            return self.step or f"Loading {entry.name}", None
        if not ((folder := download_folder(entry)) and entry.size_mb):
            return f"Downloading {entry.name}", None
        done = min(bytes_in(folder) / 1e6, entry.size_mb)
        return f"Downloading {entry.name}: {done:,.0f} of {entry.size_mb:,.0f} MB", done / entry.size_mb


class Shelf:
    def __init__(self, catalogue: Catalogue, first: Checkpoint, choice: Choice, budget: float) -> None:
        """`first` is the model that the page opens on, and `budget` is in bytes."""
        self.first, self.choice, self._budget = first, choice, budget
        offered = {
            name: entry for name, entry in catalogue.entries.items() if tasks_of(entry) and has_weights(entry)
        }
        self.entries = offered | {first.entry.name: first.entry}
        self.finders = [entry for entry in self.entries.values() if Task.FIND in tasks_of(entry)]
        self.provider_entry = cache(partial(provider_entry, catalogue))
        # It takes a place on the shelf like any other, so all the models share it.
        self._provider = Provider(
            self.provider_entry, lambda: self.fetch(self.provider_entry()).detector.result()
        )
        self._loaded: OrderedDict[str, tuple[Detector, int]] = OrderedDict()
        self._loading: dict[str, Loading] = {}
        self._lock = threading.Lock()
        self._one_at_a_time = threading.Lock()

    def entry(self, name: object) -> Entry:
        """The only way from a visitor's words to a model, so they never name a folder or a repo."""
        if not isinstance(name, str) or name not in self.entries:
            hint = suggestion(str(name), self.entries) or f" It offers {', '.join(self.entries)}."
            raise UsageError(f"This demo has no model {name!r}.{hint}")
        return self.entries[name]

    def is_downloaded(self, entry: Entry) -> bool:
        return entry is self.first.entry or is_on_disk(entry)

    def loaded(self) -> dict[str, Detector]:
        """Least recently used first."""
        with self._lock:
            return {name: detector for name, (detector, _) in self._loaded.items()}

    def fetch(self, entry: Entry) -> Loading:
        """Begin to load a model, unless it is loaded or on its way. A failure is not remembered."""
        with self._lock:
            if entry.name in self._loading:
                return self._loading[entry.name]
            loading = Loading(entry)
            if entry.name in self._loaded:
                self._loaded.move_to_end(entry.name)
                loading.detector.set_result(self._loaded[entry.name][0])
            else:
                self._loading[entry.name] = loading
                threading.Thread(target=self._finish, args=[loading], name="zoo-load", daemon=True).start()
            return loading

    def _finish(self, loading: Loading) -> None:
        try:
            try:
                with _notes_to(lambda text: setattr(loading, "step", text)):
                    detector = self._load(loading)
            finally:
                with self._lock:
                    del self._loading[loading.entry.name]
        except Exception as error:
            loading.detector.set_exception(error)
        else:
            loading.detector.set_result(detector)

    def _load(self, loading: Loading) -> Detector:
        entry = loading.entry
        loading.downloading = not self.is_downloaded(entry)
        checkpoint = self.first if entry is self.first.entry else obtain(entry)
        loading.downloading, loading.step = False, ""
        cost = checkpoint.weights.stat().st_size * _MEMORY_PER_WEIGHT_BYTE
        with self._one_at_a_time:
            self._make_room(cost)
            detector = load_checkpoint(checkpoint, self.choice, self._provider)
            with self._lock:
                self._loaded[entry.name] = detector, cost
        return detector

    def _make_room(self, needed: int) -> None:
        """A model that is over the budget by itself is loaded alone."""
        with self._lock:
            while self._loaded and needed + sum(cost for _, cost in self._loaded.values()) > self._budget:
                self._loaded.popitem(last=False)
        gc.collect()
        if self.choice.device.startswith("cuda"):
            sys.modules["torch"].cuda.empty_cache()


@contextmanager
def _notes_to(receive: Callable[[str], None]) -> Iterator[None]:
    """Pass on the notes of this thread. They still reach the terminal."""
    thread = threading.get_ident()

    def overhear(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            receive(record.getMessage())
        return True

    logger.addFilter(overhear)
    try:
        yield
    finally:
        logger.removeFilter(overhear)
