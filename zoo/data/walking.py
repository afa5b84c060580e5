"""Looking through a data set's folder, whatever the case of its names."""

from collections.abc import Sequence
from pathlib import Path

from zoo.data.dataset import Id
from zoo.data.records import identifier, reading


def entries(folder: Path) -> list[Path]:
    """Without the hidden ones, such as the `._a.xml` that macOS puts in archives."""
    if not folder.is_dir():
        return []
    with reading(folder, "folder"):
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def child(folder: Path, name: str) -> Path | None:
    if (folder / name).exists():
        return folder / name
    return next((path for path in entries(folder) if path.name.lower() == name.lower()), None)


def files_in(folder: Path, *suffixes: str, deep: bool = False) -> list[Path]:
    found = []
    for path in entries(folder):
        if path.suffix.lower() in suffixes and path.is_file():
            found.append(path)
        elif deep and path.is_dir():
            found += files_in(path, *suffixes, deep=True)
    return found


def ids_from_names(names: Sequence[str]) -> Sequence[Id]:
    """For formats without ids: the last part of each name, as Ultralytics has it, unless two are alike."""
    ids = [identifier(name.rpartition("/")[2]) for name in names]
    return ids if len(set(ids)) == len(ids) else names
