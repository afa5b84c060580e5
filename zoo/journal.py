"""Results of a long run, saved as they come, so that the same command goes on from where it stopped."""

import hashlib
import json
import os
import re
import sys
import textwrap
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from zoo.cache import file_digest
from zoo.errors import ZooError, brief
from zoo.family import Ability
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.detector import Detector

_FORMAT = 1
_SYNC_SECONDS = 2
_SOURCES = (".py", ".toml", ".txt", ".json", ".tsv", ".csv", ".npz")


class MixedRunError(ZooError):
    """A journal that another run wrote."""

    def __init__(self, path: Path, differences: str) -> None:
        super().__init__(f"{path} holds results of another run, which differs in {differences}.")
        self.differences = differences


class Journal:
    """An append-only file of JSON values by key. Only keys and their places are held in memory.

    Each line carries a checksum, so what a kill or a power cut left half written is known and done again.
    """

    def __init__(self, file: BinaryIO, header: Mapping[str, Any]) -> None:
        self._file, self._header = file, header
        self._places: dict[bytes, int] = {}
        self._synced = time.monotonic()

    @classmethod
    @contextmanager
    def open(
        cls, path: Path, run: Mapping[str, Any], *, restart: bool = False, wait: bool = False
    ) -> Iterator["Journal"]:
        """`run` has, by names that a user knows, all that decides the results apart from each one's key.

        The journal of another run is refused, or with `restart`, emptied.
        One that another process is writing is refused, or with `wait`, waited for.
        """
        header = json.loads(json.dumps({"format": _FORMAT, **run}, default=_plain))
        with ExitStack() as stack:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(_locked(path, wait))
                journal = cls(stack.enter_context(path.open("a+b")), header)
            except OSError as error:
                raise ZooError(f"Cannot save progress to {path}: {brief(error)}.") from error
            if (earlier := journal._load()) != header:
                if journal and earlier and not restart:
                    if (found := earlier.get("format")) != _FORMAT:
                        raise ZooError(
                            f"{path} has format {found!r}, and this reads {_FORMAT}. Upgrade ovd-zoo."
                        )
                    raise MixedRunError(path, differences(earlier, header))
                journal.clear()
            yield journal
            os.fsync(journal._file.fileno())

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, key: str) -> bool:
        return _short(key) in self._places

    def __getitem__(self, key: str) -> Any:
        return self.at(self._places[_short(key)])

    def entries(self) -> Iterator[tuple[int, Any]]:
        """The values, oldest first, each with its place for `at`."""
        return ((place, self.at(place)) for place in sorted(self._places.values()))

    def at(self, place: int) -> Any:
        self._file.seek(place)
        return json.loads(self._file.readline().split(b" ", 2)[2])

    def get(self, key: str) -> Any:
        return self[key] if key in self else None  # noqa: SIM401

    def add(self, key: str, value: Any) -> None:
        """Once this returns, the value survives a kill. A later value for a key replaces an earlier one."""
        short = _short(key)
        self._places[short] = self._append(short, value)

    def clear(self) -> None:
        self._file.truncate(0)
        self._places.clear()
        self._append(b"run", self._header)

    def _append(self, key: bytes, value: Any) -> int:
        body = b"%s %s\n" % (key, json.dumps(value, separators=(",", ":")).encode())
        try:
            place = self._file.seek(0, os.SEEK_END)
            self._file.write(b"%08x %s" % (zlib.crc32(body), body))
            self._file.flush()
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise ZooError(f"Cannot save progress to {self._file.name}: {brief(error)}.") from error
        return place

    def _load(self) -> dict[str, Any] | None:
        """Note where each whole line is, cut off a torn last one, and give the header."""
        header, place = None, 0
        self._file.seek(0)
        for line in self._file:
            if not line.endswith(b"\n"):
                break
            checksum, _, body = line.partition(b" ")
            if checksum == b"%08x" % zlib.crc32(body):
                key, _, value = body.partition(b" ")
                if key == b"run":
                    header = json.loads(value)
                else:
                    self._places[key] = place
            place += len(line)
        self._file.truncate(place)
        return header


def differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """The names whose values differ, each with its earlier value. Empty if there are none."""

    def described(name: str) -> str:
        if (value := earlier.get(name)) is None:
            return f"{name} (was not given)"
        if isinstance(value, str) and re.fullmatch("[0-9a-f]{64}", value):  # A hash tells nobody anything.
            return name
        return f"{name} (was {textwrap.shorten(json.dumps(value, ensure_ascii=False), 200)})"

    return ", ".join(described(name) for name in {**now, **earlier} if earlier.get(name) != now.get(name))


def _locked(path: Path, wait: bool) -> Any:
    from filelock import FileLock, Timeout

    lock = FileLock(f"{path}.lock")
    try:
        return lock.acquire(timeout=0)
    except Timeout as error:
        if not wait:
            raise ZooError(f"Another process is doing this same run, and writing {path}.") from error
    note("Waiting for another process that is doing this same run.")
    return lock.acquire()


def file_key(path: str | os.PathLike[str], *more: Any) -> str:
    """A key that changes when the file is edited or replaced, or when any of `more` changes."""
    status = Path(path).stat()
    identity = os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _digest([identity, more])


def run_of(detector: "Detector", *, masks: bool = False) -> dict[str, Any]:
    """All about a detector that decides its results, for `Journal.open`. Add the queries and settings."""
    checkpoints = [detector.checkpoint]
    if masks and Ability.MASKS not in detector.entry.abilities:
        checkpoints.append(detector.mask_checkpoint())
    packages = ["zoo", *(one.model_class.__module__.partition(".")[0] for one in checkpoints)]
    folders = [Path(folder) for name in packages for folder in getattr(sys.modules[name], "__path__", ())]
    # The built-in catalogue is left out: the entries that matter are taken from it below.
    sources = [
        path
        for folder in folders
        for path in folder.rglob("*")
        if path.suffix in _SOURCES and path.name != "zoo.toml"
    ]
    return {
        "model": detector.name,
        "weights or libraries": [
            [one.cache_folder.name for one in checkpoints],
            version("numpy"),
            version("pillow"),
        ],
        "zoo.toml settings": [one.entry for one in checkpoints],
        "device, runtime or precision": [
            detector.device.partition(":")[0],
            detector.runtime,
            detector.precision,
        ],
        "version of the zoo": [file_digest(path) for path in sorted(sources)],
    }


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()[:32]


def _plain(value: Any) -> Any:
    """The same in every process, which the order of a set is not."""
    if isinstance(value, frozenset | set):
        return sorted(value)
    if is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in fields(value)}
    return dict(value) if isinstance(value, Mapping) else repr(value)


def _short(key: str) -> bytes:
    return _digest(key).encode()
