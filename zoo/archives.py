"""Reading zip and tar archives that somebody else made."""

import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath, PureWindowsPath
from typing import IO

FAULTS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError)
"""What `members`, or reading one of them, may raise."""

_MOST_GROWTH = 200  # Photos and weights do not shrink, and JSON shrinks by about ten.


def members(archive: Path, suffixes: Collection[str]) -> Iterator[tuple[PurePath, IO[bytes]]]:
    """The plain files with those suffixes. Each path is relative, and stays below the archive's root."""
    room = _MOST_GROWTH * archive.stat().st_size + 10**7
    for name, size, source in _files(archive):
        path = PureWindowsPath(name)  # It knows both separators.
        if path.anchor or ".." in path.parts:
            raise ValueError(f"its member {name} lies outside it")
        if path.suffix.lower() in suffixes:
            if (room := room - size) < 0:
                raise ValueError(f"it grows to over {_MOST_GROWTH} times its size")
            yield path, source


def _files(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with archive.open("rb") as file:
        start = file.read(4)
    # `is_zipfile` reads the end, where a tar of PyTorch files also looks like a zip.
    if start == b"PK\x03\x04" or archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as bundle:
            for item in bundle.infolist():
                if not item.is_dir():
                    with _open_member(bundle, item) as source:
                        yield item.filename, item.file_size, source
    else:
        with tarfile.open(archive) as tape:
            for member in tape:
                if member.isfile() and (content := tape.extractfile(member)):
                    yield member.name, member.size, content


def _open_member(bundle: zipfile.ZipFile, item: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return bundle.open(item)
    except RuntimeError as error:
        raise ValueError(f"its member {item.filename} is encrypted, or of an unknown compression") from error
