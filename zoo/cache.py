"""The zoo's folder of things that it can make again: converted graphs, tokenizers, verdicts."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from zoo.errors import ZooError, brief
from zoo.files import size_of, write_text

_PREPARED = "prepared-models"
_DIGESTS = "file-digests"
_UNUSED_SECONDS = 30 * 24 * 3600


def root() -> Path:
    return Path(os.environ.get("ZOO_CACHE") or user_cache_path("ovd-zoo")).expanduser()


def folder(key: str) -> Path:
    """The folder for one checkpoint under one set of library versions."""
    path = root() / _PREPARED / key
    if path.is_dir():
        with suppress(OSError):  # A read-only cache still serves.
            os.utime(path)
    else:
        _remove_unused()
    return path


def remembered(path: Path, make: Callable[[], Any], valid: Callable[[Any], bool] = lambda _: True) -> Any:
    """The JSON value at `path`. If it is absent or damaged, one process makes it while others wait."""

    def stored() -> Any:
        with suppress(OSError, ValueError):
            value = json.loads(path.read_bytes())
            return value if valid(value) else None

    if (value := stored()) is not None:
        return value
    with exclusively(path):
        if (value := stored()) is None:
            value = make()
            write_text(path, json.dumps(value))
    return value


def file_digest(path: Path) -> str:
    """SHA-256 of a file's content. A large file is read only once for as long as it stays untouched."""
    with path.open("rb") as file:

        def read() -> str:
            return hashlib.file_digest(file, "sha256").hexdigest()

        status = path.stat()
        if status.st_size < 10_000_000:
            return read()
        identity = (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return remembered(root() / _DIGESTS / hashlib.sha256(ascii(identity).encode()).hexdigest(), read)


def size() -> int:
    return sum(map(size_of, _parts()))


def clear() -> None:
    for part in _parts():
        shutil.rmtree(part)


def _parts() -> list[Path]:
    # Only these are ours: ZOO_CACHE may name a folder that holds other things too.
    return [path for name in (_PREPARED, _DIGESTS) if (path := root() / name).is_dir()]


def _remove_unused() -> None:
    for path in (root() / _PREPARED).glob("*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(path)


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Only one process at a time makes `path`. The lock ends with its process, however that ends."""
    from filelock import FileLock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            yield
    except OSError as error:
        raise ZooError(
            f"Cannot write to the cache at {root()}: {brief(error)}. ZOO_CACHE names another folder."
        ) from error
