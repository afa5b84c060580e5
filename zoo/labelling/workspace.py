"""An output folder: what was labelled for it, and which of its files are still as the zoo wrote them."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.records import some
from zoo.errors import UsageError, ZooError
from zoo.files import flush
from zoo.folders import LABEL_RUN, natural_order
from zoo.journal import Journal, MixedRunError

_PUBLISHED = "/published"

Record = dict[str, Any]
"""What is known of one image, as JSON. It has `width` and `height`."""


class Item(NamedTuple):
    """One image of the data set."""

    stem: str
    """Names its source within the set. The frames of a video share it."""
    origin: str
    """The source's absolute path or URL."""
    stamp: str
    """Changes when the source does."""
    split: str
    """Empty if the set has no splits."""
    image: str
    """Its file, below the output folder."""
    frame: int | None = None
    time: float | None = None
    digest: str = ""
    """Of the source's content."""
    record: Record = {}  # noqa: RUF012  Never changed in place.
    is_new: bool = False
    """It was labelled since the annotations were last written."""

    @property
    def file_name(self) -> str:
        return self.image.rpartition("/")[2]

    @property
    def listing(self) -> dict[str, Any]:
        """What a JSON file's `images` says of it, but for the id."""
        size = {side: self.record[side] for side in ("width", "height")}
        moment = {} if self.frame is None else {"frame": self.frame, "time": self.time}
        return {"file_name": self.file_name, **size, **moment}


class Workspace:
    """People correct a data set where it lies, so nothing that they changed or deleted is undone."""

    def __init__(self, folder: Path, results: Journal, files: Journal) -> None:
        self.folder, self.staging = folder, folder / LABEL_RUN / "staging"
        self.edited: list[str] = []
        """The files that `write` left alone."""
        self._results, self._files = results, files

    @classmethod
    @contextmanager
    def open(
        cls, folder: Path, run: Mapping[str, Any], names: Collection[str], *, fresh: bool = False
    ) -> Iterator["Workspace"]:
        """`run` is as for a `Journal`. `names` are the files and subfolders that will be written."""
        check_folder(folder, names)
        with ExitStack() as stack:
            files = stack.enter_context(Journal.open(folder / LABEL_RUN / "files", {}))
            fresh = fresh or not _first_in_use(folder, names)  # `rm -r DIR/*` leaves the hidden records.
            if fresh:
                _remove_earlier_run(folder, files)
            if not files:
                _require_unused(folder, names)
            try:
                results = stack.enter_context(
                    Journal.open(folder / LABEL_RUN / "results", run, restart=fresh)
                )
            except MixedRunError as error:
                raise ZooError(
                    f"{folder} was labelled by another run, which differs in {error.differences}. "
                    "Name another --out, or start over with --fresh."
                ) from error
            workspace = cls(folder, results, files)
            if not any((folder / item.image).exists() for item in workspace.history()):
                results.clear()  # Deleting every image is no selection.
            shutil.rmtree(workspace.staging, ignore_errors=True)
            workspace.staging.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, workspace.staging, ignore_errors=True)
            yield workspace

    def has(self, stem: str, frame: int | None, stamp: str) -> bool:
        saved = self._results.get(_key(stem, frame))
        if saved is None or saved["stamp"] != stamp:
            return False
        path = self.folder / saved["image"]
        return path.exists() or not path.is_symlink()  # A link whose source has moved must be made again.

    def add(self, item: Item, staged: Path) -> None:
        """Move an image into the set. A kill at any point leaves it either done or to do."""
        self._files.add(item.image, {"path": item.image, "origin": item.origin, "stamp": item.stamp})
        self._move(staged, item.image)
        self._results.add(_key(item.stem, item.frame), item._asdict())

    def note_length(self, stem: str, stamp: str, frames: int) -> None:
        self._results.add(f"{stem}/length", {"stamp": stamp, "frames": frames})

    def length(self, stem: str, stamp: str) -> int | None:
        """How many frames a video has, once it was read to its end."""
        saved = self._results.get(f"{stem}/length")
        return saved["frames"] if saved and saved["stamp"] == stamp else None

    def history(self) -> Iterator[Item]:
        """Everything that was labelled, oldest first."""
        return (Item(**saved) for _, saved in self._results.entries() if "image" in saved)

    def contents(self) -> "Contents":
        """The set as it stands. An image that was deleted from it stays out."""
        kept, gone, published = [], [], -1
        for place, saved in self._results.entries():
            if "published" in saved:
                published = place
            elif "image" in saved:
                path = self.folder / saved["image"]
                if path.exists():
                    kept.append((natural_order(path.name)[0], place))
                else:
                    gone.append(saved["image"])
        return Contents(self._results, [place for _, place in sorted(kept)], published, gone)

    def mark_published(self) -> None:
        self._results.add(_PUBLISHED, {"published": True})

    def write(self, name: str, content: bytes | Iterable[str], *, despite_edits: bool = False) -> bool:
        """Write a file of the set, unless somebody has changed it. Says whether it was written.

        With `despite_edits`, the content has those changes in it, and the file goes on counting as changed.
        """
        present, known = _digest(self.folder / name), self._digests(name)
        staged = self.staging / uuid.uuid4().hex
        if isinstance(content, bytes):
            wanted = hashlib.sha256(content).hexdigest()[:32]
            if wanted != present:
                staged.write_bytes(content)
        else:
            with staged.open("w", encoding="utf-8", newline="") as file:
                file.writelines(content)
            wanted = _digest(staged) or ""
        if present not in (None, wanted, *known) and not despite_edits:
            self.edited.append(name)
            return False
        if wanted not in known and not despite_edits:
            # Both are noted first, since a kill may come before or after the move.
            self._files.add(name, {"path": name, "digests": [wanted, *filter(None, [present])]})
        if wanted != present:
            flush(staged)  # A file that a power cut left empty would pass for an edit.
            self._move(staged, name)
        return True

    def remove(self, name: str) -> None:
        """Unless somebody has changed it."""
        if _digest(self.folder / name) in self._digests(name):
            (self.folder / name).unlink()

    def _digests(self, name: str) -> list[str]:
        return (self._files.get(name) or {}).get("digests", [])

    def _move(self, staged: Path, name: str) -> None:
        (target := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        staged.replace(target)


class Contents:
    """The items by name. Each is read from disk when it is wanted, so that memory stays level."""

    def __init__(self, results: Journal, places: list[int], published: int, gone: list[str]) -> None:
        self._results, self._places, self._published = results, places, published
        self.gone = gone
        """The images that were once in the set."""

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Item]:
        for place in self._places:
            yield Item(**self._results.at(place) | {"is_new": place > self._published})


def check_folder(folder: Path, names: Collection[str]) -> None:
    """What can be refused before a model is loaded."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"Cannot write a data set into {folder}: it is a file, not a folder.")
    if not (folder / LABEL_RUN).is_dir():
        _require_unused(folder, names)


def _key(stem: str, frame: int | None) -> str:
    return f"{stem}/{frame}"


def _require_unused(folder: Path, names: Collection[str]) -> None:
    if path := _first_in_use(folder, names):
        raise UsageError(f"{path} exists, and the zoo did not write it. Name another --out.")


def _first_in_use(folder: Path, names: Collection[str]) -> Path | None:
    paths = (folder / name for name in names)
    return next((path for path in paths if path.is_file() or any(files for *_, files in os.walk(path))), None)


def _remove_earlier_run(folder: Path, files: Journal) -> None:
    def inside(name: str) -> bool:  # The record came with the folder, which may be someone else's.
        return (folder / name).parent.resolve().is_relative_to(folder.resolve())

    def written() -> Iterator[tuple[Path, list[str] | None]]:
        return (
            (folder / one["path"], one.get("digests")) for _, one in files.entries() if inside(one["path"])
        )

    if edited := [path for path, digests in written() if digests and _digest(path) not in (None, *digests)]:
        raise ZooError(
            f"--fresh would discard the changes to {some(edited)}. Name another --out, or delete them first."
        )
    if last := [one["path"] for _, one in files.entries() if _is_last_copy(folder, one)]:
        raise ZooError(
            f"--fresh would delete {some(last)}, whose sources have gone or changed. "
            "Name another --out, or delete them first."
        )
    (folder / LABEL_RUN / "results").unlink(missing_ok=True)
    parents = set[Path]()
    for path, _ in written():
        path.unlink(missing_ok=True)
        parents.update(path.relative_to(folder).parents[:-1])
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
    files.clear()


def _is_last_copy(folder: Path, entry: Mapping[str, Any]) -> bool:
    if not entry.get("stamp") or (path := folder / entry["path"]).is_symlink() or not path.exists():
        return False
    source = Path(entry["origin"])
    return not (source.is_file() and entry["stamp"].startswith(f"{source.stat().st_size} "))


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except FileNotFoundError:
        return None
