"""Where an image comes from: a path, URL, bytes, PIL image, array or frame of a video."""

import hashlib
import os
import re
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO
from urllib.error import HTTPError, URLError
from urllib.parse import quote

import numpy as np
from PIL import Image

from zoo.errors import ImageError, UsageError, brief
from zoo.folders import VIDEO_SUFFIXES, is_url
from zoo.images import Picture, decode, from_array, render

MAX_FILE_BYTES = 2_000_000_000
_URL_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    name: str | None
    """The path or URL, as it was given."""
    content: bytes | Image.Image | None = None
    """None until the path or URL is read."""
    checksum: int | None = None
    """Of the file as it was when it was searched."""
    frame: int | None = None
    """In a video, counted from 0."""
    time: float | None = None
    """Of that frame, in seconds from the video's start."""

    @classmethod
    def of(cls, image: "ImageInput") -> "Source":
        """Pixels in memory are copied, since the caller may draw on them or refill them afterwards."""
        if isinstance(image, Source):
            return image
        if isinstance(image, str | os.PathLike):
            return cls(os.fspath(image))
        if isinstance(image, bytes | bytearray | memoryview):
            return cls(None, bytes(image))
        if isinstance(image, np.ndarray):
            return cls(None, from_array(image))
        if isinstance(image, Image.Image):
            return cls(None, render(image))
        raise UsageError(f"An image is a path, URL, bytes, PIL image or array, not {type(image).__name__}.")

    def read(self) -> "Source":
        if self.content is not None:
            return self
        assert self.name is not None
        content = _download(self.name) if is_url(self.name) else _read_file(self.name)
        if self.checksum not in (None, zlib.crc32(content)):
            raise ImageError(f"{self.name} has changed since it was searched.")
        return Source(self.name, content)

    def fingerprint(self) -> tuple[Any, ...]:
        """Equal for equal content, whatever the name."""
        content = self.read().content
        if isinstance(content, Image.Image):
            return content.size, hashlib.sha256(content.tobytes()).digest(), content.info.get("icc_profile")
        return (hashlib.sha256(content or b"").digest(),)

    def picture(self, *, resolution: int | None = None, colour_profile: bool = True) -> Picture:
        content = self.read().content
        assert content is not None
        return decode(content, self.name or "the image", resolution, colour_profile)

    def for_later(self) -> "Source":
        """What a result keeps in order to draw. A file is read again, so that many results stay small."""
        if not (self.name and isinstance(self.content, bytes)) or is_url(self.name):
            return self
        path = Path(self.name).absolute()
        return Source(str(path), checksum=zlib.crc32(self.content)) if path.is_file() else self


ImageInput = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Source


def _read_file(name: str) -> bytes:
    path = Path(name)
    try:
        size = path.stat().st_size
        if path.suffix.lower() in VIDEO_SUFFIXES:
            raise ImageError(f"Cannot read {name}: it is a video, whose images zoo.frames() gives.")
        _check_size(name, size)
        with path.open("rb") as file:
            return _read_stream(name, file)
    except (OSError, ValueError) as error:
        raise ImageError(f"Cannot read {name}: {brief(error)}.") from error


def _download(url: str) -> bytes:
    from urllib.request import Request, urlopen

    try:
        escaped = re.sub(r"[^!-~]+", lambda match: quote(match[0]), url)
        request = Request(escaped, headers={"User-Agent": "ovd-zoo"})
        with urlopen(request, timeout=_URL_TIMEOUT_SECONDS) as response:
            _check_size(url, response.length or 0)
            content = _read_stream(url, response)
            if response.length:
                raise ConnectionError("the download broke off")
            return content
    except HTTPError as error:
        raise ImageError(f"Cannot read {url}: the server answered HTTP {error.code}.") from error
    except URLError as error:
        raise ImageError(f"Cannot read {url}: {error.reason}.") from error
    except (OSError, ValueError, HTTPException) as error:
        raise ImageError(f"Cannot read {url}: {brief(error)}.") from error


def _read_stream(name: str, stream: BinaryIO) -> bytes:
    content = bytearray()
    while block := stream.read(1 << 20):
        content += block
        _check_size(name, len(content))
    return bytes(content)


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ImageError(f"Cannot read {name}: it is over the limit of {MAX_FILE_BYTES // 10**9} GB.")
