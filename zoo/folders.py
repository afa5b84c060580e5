"""Telling images by their names, and finding them in folders."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from zoo.errors import ImageError, brief

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .hif .ico .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm "
    ".ppm .psd .qoi .tga .tif .tiff .webp".split()
)
VIDEO_SUFFIXES = frozenset(".avi .m4v .mkv .mov .mp4 .mpeg .mpg .webm .wmv".split())


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def images_in(folder: Path, on_error: Callable[[ImageError], None]) -> list[Path]:
    """The images in a folder and its subfolders, with `2.jpg` before `10.jpg`. Hidden ones are left out."""

    def unreadable(error: OSError) -> None:
        on_error(ImageError(f"Cannot read {error.filename}: {brief(error)}."))

    found = []
    for parent, subfolders, names in os.walk(folder, onerror=unreadable):
        subfolders[:] = sorted(filter(_is_visible, subfolders), key=_natural_order)
        paths = (Path(parent, name) for name in sorted(filter(_is_visible, names), key=_natural_order))
        found += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    return found


def _is_visible(name: str) -> bool:
    return not name.startswith(".")


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name.casefold()), name
