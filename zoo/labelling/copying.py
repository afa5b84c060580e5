"""Images for a data set. Trainers and labelling tools disagree on all but plain, upright JPEG and PNG."""

import os
import uuid
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from zoo.files import flush
from zoo.folders import is_url
from zoo.sources import Source

_KEPT = {".jpg": ("JPEG", "MPO"), ".jpeg": ("JPEG", "MPO"), ".png": ("PNG",)}
_LOSSLESS = frozenset(".apng .bmp .gif .ico .pbm .pgm .pnm .ppm .psd .qoi .tga .tif .tiff".split())
_JPEG: dict[str, Any] = {"quality": 95, "subsampling": 0}


def suffix_for(name: str) -> str:
    suffix = os.path.splitext(name)[1]  # noqa: PTH122
    return suffix if suffix.lower() in _KEPT else ".png" if suffix.lower() in _LOSSLESS else ".jpg"


def stage_image(source: Source, suffix: str, staging: Path, link: bool) -> Path:
    """A copy of the file, or a link to it, or else what the model saw of it."""
    path, source = staging / uuid.uuid4().hex, source.read()
    assert isinstance(source.content, bytes) and source.name
    if not _is_plain(source.content, suffix.lower()):
        _save(source.picture().image, path, suffix)
    elif link and not is_url(source.name):
        path.symlink_to(Path(source.name).absolute())
        return path
    else:
        path.write_bytes(source.content)
    flush(path)
    return path


def stage_frame(frame: Source, staging: Path) -> Path:
    path = staging / f"{uuid.uuid4().hex}.jpg"
    _save(frame.picture().image, path, ".jpg")
    flush(path)
    return path


def _save(image: Image.Image, path: Path, suffix: str) -> None:
    image.info = {}
    if suffix.lower() == ".png":
        image.save(path, "PNG", compress_level=3)
    else:
        image.save(path, "JPEG", **_JPEG)


def _is_plain(content: bytes, suffix: str) -> bool:
    with suppress(Exception), Image.open(BytesIO(content)) as image:  # Corrupt EXIF is not plain.
        return (
            image.format in _KEPT[suffix]
            and image.mode in ("RGB", "L")
            and not image.has_transparency_data
            and not any(";16" in str(tile.args) for tile in image.tile)
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        )
    return False
