"""Archives of images and annotations, unpacked once into the cache."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from zoo import cache
from zoo.data.records import DataError
from zoo.errors import brief
from zoo.folders import IMAGE_SUFFIXES
from zoo.notes import note

_MOST_GROWTH = 200  # Photos do not shrink, and JSON shrinks by about ten.


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz", ".tar", ".zip")) and path.is_file()


def unpacked(archive: Path) -> Path:
    """Only plain files that are images or JSON are written, and only within the folder."""
    folder = cache.folder(f"archive-{cache.file_digest(archive)[:32]}")
    contents, partial = folder / "contents", folder / "partial"
    if contents.is_dir():
        return contents
    with cache.exclusively(contents):
        if not contents.is_dir():
            note(f"Unpacking {archive.name}. This happens once.")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                _unpack(archive, partial)
                partial.rename(contents)
            except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
                raise DataError(f"Cannot unpack {archive}: {brief(error)}.") from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return contents


def _unpack(archive: Path, folder: Path) -> None:
    room = _MOST_GROWTH * archive.stat().st_size + 10**7
    for name, size, source in _members(archive):
        path = PureWindowsPath(name)  # It knows both separators.
        if path.anchor or ".." in path.parts:
            raise ValueError(f"its member {name} lies outside it")
        if path.suffix.lower() in IMAGE_SUFFIXES | {".json"}:
            if (room := room - size) < 0:
                raise ValueError(f"it grows to over {_MOST_GROWTH} times its size")
            target = folder.joinpath(*path.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(source, file)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as bundle:
            for item in bundle.infolist():
                if not item.is_dir():
                    with bundle.open(item) as source:
                        yield item.filename, item.file_size, source
    else:
        with tarfile.open(archive) as tape:
            for member in tape:
                if member.isfile() and (content := tape.extractfile(member)):
                    yield member.name, member.size, content
