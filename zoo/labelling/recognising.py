"""Knowing a source again, though it was touched, moved or renamed, and knowing when it is another."""

import hashlib
import os
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from zoo.folders import Input, is_url
from zoo.labelling.workspace import Item, Workspace

_VIDEO_START = 2**22


class Earlier:
    """The sources of earlier runs. The set's image of one may be its last copy, so it is never replaced."""

    def __init__(self, workspace: Workspace, present: Container[str]) -> None:
        self._folder, self._present = workspace.folder, present
        self._free = {item.stem: item._replace(record={}) for item in workspace.history()}
        self.stems = list(self._free)
        self._by_origin: dict[str, list[Item]] = {}
        self._by_digest: dict[str, list[Item]] = {}
        for item in self._free.values():
            self._by_origin.setdefault(item.origin, []).append(item)
            self._by_digest.setdefault(item.digest, []).append(item)
        self._sizes = {_size(item.stamp) for item in self._free.values() if item.origin not in present}

    def claim(self, source: Input, origin: str, stamp: str) -> tuple[str, str, str] | None:
        """The stem, stamp and split that it goes by, if the set has it."""
        versions = self._by_origin.get(origin, [])
        same = [item for item in versions if item.stamp == stamp]
        if not same and stamp and (versions or _size(stamp) in self._sizes):
            twins = self._by_digest.get(digest_of(source.name, is_video=source.is_video), [])
            same = [item for item in twins if item.origin == origin or self._has_gone(item.origin)]
        for item in same:
            if self._free.pop(item.stem, None):
                return item.stem, item.stamp, item.split
        # A link shows the new content already, so only its labels can follow.
        if versions and (self._folder / (last := versions[-1]).image).is_symlink():
            self._free.pop(last.stem, None)
            return last.stem, stamp, last.split
        return None

    def has_seen(self, origin: str) -> bool:
        return origin in self._by_origin

    def unclaimed(self) -> list[str]:
        return [item.origin for item in self._free.values() if item.origin not in self._present]

    def _has_gone(self, origin: str) -> bool:
        return origin not in self._present and not os.path.lexists(origin)


def origin_of(name: str) -> str:
    if is_url(name):
        return name
    folder, file = os.path.split(name)
    origin = os.path.join(_real_folder(os.getcwd(), folder), file)  # noqa: PTH109, PTH118
    return name if origin == name else origin


def stamp_of(name: str) -> str:
    if is_url(name):
        return ""
    status = os.stat(name)  # noqa: PTH116
    return f"{status.st_size} {status.st_mtime_ns}"


def digest_of(name: str, *, is_video: bool) -> str:
    """Empty for a URL, and for a file that cannot be read: reading it for the model says why."""
    with suppress(OSError, ValueError), Path(name).open("rb") as file:
        content = hashlib.sha256(file.read(_VIDEO_START)) if is_video else hashlib.file_digest(file, "sha256")
        return f"{os.fstat(file.fileno()).st_size} {content.hexdigest()[:24]}"
    return ""


def _size(stamp: str) -> str:
    return stamp.partition(" ")[0]


@lru_cache(maxsize=16)
def _real_folder(working: str, folder: str) -> str:
    return os.path.realpath(Path(working, folder))
