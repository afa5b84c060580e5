"""Archives of images and annotations, unpacked once into the cache."""

import shutil
from pathlib import Path

from zoo import cache
from zoo.archives import FAULTS, members
from zoo.data.records import DataError
from zoo.errors import brief
from zoo.folders import IMAGE_SUFFIXES
from zoo.notes import note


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
            except FAULTS as error:
                raise DataError(f"Cannot unpack {archive}: {brief(error)}.") from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return contents


def _unpack(archive: Path, folder: Path) -> None:
    for path, source in members(archive, IMAGE_SUFFIXES | {".json"}):
        target = folder.joinpath(*path.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(source, file)
