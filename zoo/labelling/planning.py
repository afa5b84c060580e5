"""Each source's name and split in the data set, and what is left to do for it."""

import hashlib
import itertools
import math
import os
import re
import unicodedata
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from zoo.ahead import ahead
from zoo.errors import ImageError, brief
from zoo.folders import Input
from zoo.labelling.copying import stage_frame, suffix_for
from zoo.labelling.recognising import Earlier, digest_of, origin_of, stamp_of
from zoo.labelling.workspace import Item, Workspace

_LONGEST_STEM = 160  # In bytes. File systems take 255, and more is added.
_LIKE_A_FRAME = re.compile(r"-frame\d{6,}$", re.IGNORECASE)
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


class Task(NamedTuple):
    item: Item
    """As yet without its record."""
    source: str
    """The file or URL to read. For a frame, that is a file in the staging folder."""


class _Placed(NamedTuple):
    name: str
    origin: str
    stem: str
    stamp: str
    split: str


class Backlog:
    """The same sources get the same names and splits however often the run is broken off.

    A source keeps them when others are added later, since people's corrections go by those names.
    """

    def __init__(
        self,
        workspace: Workspace,
        inputs: Sequence[Input],
        image_folder: Callable[[str], str],
        every: int,
        val: float,
        on_error: Callable[[ImageError], None],
    ) -> None:
        self._workspace, self._image_folder = workspace, image_folder
        self._every, self._val, self._on_error = every, val, on_error
        self._images: list[_Placed] = []
        self._videos: list[tuple[_Placed, int | None]] = []
        self.done = 0
        self.total: int | None = 0
        """None if a video does not say how long it is."""
        self.earlier: list[str] = []
        """The sources of earlier runs that are not among the inputs."""
        self.changed: list[str] = []
        """The inputs that hold something else than they did, and so join the set anew."""
        for placed, is_video in self._place(inputs):
            (self._add_video if is_video else self._add_image)(placed)

    def __bool__(self) -> bool:
        return bool(self._images or self._videos)

    def __iter__(self) -> Iterator[Task]:
        for placed in self._images:
            item = self._item(placed, placed.stem + suffix_for(placed.name))
            yield Task(item._replace(digest=digest_of(placed.name, is_video=False)), placed.name)
        for placed, count in self._videos:
            try:
                yield from self._frames(placed, count)
            except ImageError as error:
                self._on_error(error)

    def _add_image(self, placed: _Placed) -> None:
        if self._workspace.has(placed.stem, None, placed.stamp):
            self.done += 1
        else:
            self._images.append(placed)
        self.total = None if self.total is None else self.total + 1

    def _add_video(self, placed: _Placed) -> None:
        from zoo.video import frame_count

        length = self._workspace.length(placed.stem, placed.stamp)
        stated = frame_count(placed.name)
        count = length or stated
        wanted, done = math.ceil((count or 0) / self._every), len(self._done_frames(placed, count))
        self.done += done
        self.total = None if self.total is None or count is None else self.total + wanted
        if length is None or done < wanted:
            self._videos.append((placed, stated))

    def _done_frames(self, placed: _Placed, count: int | None) -> set[int]:
        def is_done(number: int) -> bool:
            return self._workspace.has(placed.stem, number, placed.stamp)

        if count is None:
            return set(itertools.takewhile(is_done, itertools.count(0, self._every)))
        return set(filter(is_done, range(0, count, self._every)))

    def _frames(self, placed: _Placed, count: int | None) -> Iterator[Task]:
        """The model sees each frame as it is stored in the set."""
        from zoo.video import read_frames

        done, length, digest = self._done_frames(placed, count), 0, digest_of(placed.name, is_video=True)
        # Neighbouring frames are nearly alike, so validation takes the video's end and no scattered ones.
        first_val = (count or math.inf) * (1 - self._val)

        def wanted(number: int) -> bool:
            nonlocal length
            length = number + 1
            return number % self._every == 0 and number not in done

        def staged() -> Generator[Task, None, None]:
            for frame in read_frames(placed.name, wanted):
                assert frame.frame is not None
                split = placed.split and ("val" if frame.frame >= first_val else "train")
                item = self._item(placed._replace(split=split), f"{placed.stem}-frame{frame.frame:06d}.jpg")
                path = stage_frame(frame, self._workspace.staging)
                yield Task(item._replace(frame=frame.frame, time=frame.time, digest=digest), str(path))

        yield from ahead(staged())
        self._workspace.note_length(placed.stem, placed.stamp, length)

    def _item(self, placed: _Placed, file: str) -> Item:
        image = f"{self._image_folder(placed.split)}/{file}"
        return Item(placed.stem, placed.origin, placed.stamp, placed.split, image)

    def _place(self, inputs: Sequence[Input]) -> Iterator[tuple[_Placed, bool]]:
        sources: dict[str, Input] = {}
        for item in inputs:
            sources.setdefault(origin_of(item.name), item)
        earlier = Earlier(self._workspace, sources)
        taken = set(map(str.casefold, earlier.stems))
        limit = _val_limit([item for item in sources.values() if not item.is_video], self._val)
        for origin, item in sources.items():
            try:
                stamp = stamp_of(item.name)
                known = earlier.claim(item, origin, stamp)
            except OSError as error:
                self._on_error(ImageError(f"Cannot read {item.name}: {brief(error)}."))
                continue
            if known:
                stem, stamp, split = known
            else:
                split = "" if not self._val else "val" if _lot(item) < limit else "train"
                stem = next(stem for stem in _stems(item.relative) if stem.casefold() not in taken)
                taken.add(stem.casefold())
                if earlier.has_seen(origin):
                    self.changed.append(item.name)
            yield _Placed(item.name, origin, stem, stamp, split), item.is_video
        self.earlier = earlier.unclaimed()


def _stems(relative: str) -> Iterator[str]:
    """Names for one flat folder, as most readers need, that any file system, XML or list of lines takes."""
    stem = unicodedata.normalize("NFC", os.path.splitext(relative)[0])  # noqa: PTH122
    stem = "".join(letter if letter.isprintable() and letter not in '/\\:*?"<>|' else "_" for letter in stem)
    stem = stem.encode()[-_LONGEST_STEM:].decode(errors="ignore").strip(" .") or "image"
    if not _LIKE_A_FRAME.search(stem) and not _DEVICES.fullmatch(stem):
        yield stem
    yield from (f"{stem}-{number}" for number in itertools.count(2))


def _lot(item: Input) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(item.relative)).digest()[:7])


def _val_limit(images: Sequence[Input], share: float) -> float:
    """The images whose lots are below this make up the share. Two or more leave neither split empty."""
    if not share or len(images) < 2:
        return 0
    return sorted(map(_lot, images))[min(max(round(share * len(images)), 1), len(images) - 1)]
