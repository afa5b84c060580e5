"""Telling images and videos by their names, and finding them in folders."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ImageError, brief

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .hif .ico .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm "
    ".ppm .psd .qoi .tga .tif .tiff .webp".split()
)
VIDEO_SUFFIXES = frozenset(".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv".split())
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
LABEL_RUN = ".zoo"
"""The folder in which a labelling run keeps its progress."""


class Input(NamedTuple):
    """An image or a video. It holds only text, since there may be millions."""

    name: str
    """The path or URL."""
    relative: str
    """Its path below the folder that it was found in, or else its file name."""

    @property
    def short_name(self) -> Path:
        return Path(self.relative)

    @property
    def is_video(self) -> bool:
        return _suffix(self.relative) in VIDEO_SUFFIXES


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def images_in(folder: Path, on_error: Callable[[ImageError], None]) -> list[Path]:
    return [Path(item.name) for item in media_in(folder, on_error) if not item.is_video]


def media_in(folder: Path, on_error: Callable[[ImageError], None]) -> Iterator[Input]:
    """The images and videos in a folder and below, with `2.jpg` before `10.jpg`, but for hidden ones."""

    def unreadable(error: OSError) -> None:
        on_error(ImageError(f"Cannot read {error.filename}: {brief(error)}."))

    for parent, subfolders, names in os.walk(folder, onerror=unreadable):
        subfolders[:] = sorted(filter(_is_visible, subfolders), key=natural_order)
        places = Path(parent), Path(parent).relative_to(folder)
        whole, relative = (f"{place}{os.sep}" if place.parts else "" for place in places)
        for name in sorted(filter(_is_visible, names), key=natural_order):
            if _suffix(name) in MEDIA_SUFFIXES:
                yield Input(whole + name, relative + name)


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122


def _is_visible(name: str) -> bool:
    return not name.startswith(".")


def natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name.casefold()), name
