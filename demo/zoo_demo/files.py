"""The one folder that holds visitors' uploads and downloads, and how it is emptied."""

import os
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from PIL import Image

from zoo.errors import ImageError
from zoo.sources import Source
from zoo_demo import limits

UPLOADS_ONLY = (
    "The image must be uploaded: this server reads no paths and fetches no URLs. "
    "With gradio_client, pass handle_file(path)."
)

_EXAMPLES = "examples"
_STAND_IN = "stand-in"
_STAND_IN_SIDE = 800
_BROWSER_SUFFIXES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp")


@dataclass(frozen=True)
class Upload:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def read(self) -> bytes:
        """The bytes as they were sent, which the Detector decodes just as it does a file."""
        try:
            os.utime(self.path.parent)
            content = self.path.read_bytes()
        except OSError as error:
            raise ImageError("The image is no longer on the server. Upload it again.") from error
        if (megapixels := _pixels(content) / 1e6) > limits.MEGAPIXELS:
            raise ImageError(
                f"The image has {megapixels:.1f} megapixels, and the limit is {limits.MEGAPIXELS}."
            )
        return content


class Files:
    """Each upload or download has a subfolder whose name cannot be guessed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def holds(self, path: object) -> bool:
        """Told from the text alone, so that a visitor's path is never even looked up."""
        if not isinstance(path, str) or "\0" in path:
            return False
        return self.folder in Path(path).parents[1:] and ".." not in Path(path).parts

    def upload(self, sent: object) -> Upload:
        """From Gradio's description of a file. Its `url` is never used."""
        if not sent:
            raise ImageError("Add an image first, or choose an example.")
        if not isinstance(sent, dict) or not self.holds(sent.get("path")):
            raise ImageError(UPLOADS_ONLY)
        path = Path(sent["path"])
        return Upload(path.parents[1] / path.stem if path.parent.name == _STAND_IN else path)

    def stand_in(self, upload: Upload) -> Path | None:
        """A JPEG to show in place of a format that browsers lack. `upload` leads from it to the original."""
        content = upload.read()
        # What cannot be opened goes on to be decoded, which says what is wrong with it.
        if upload.path.suffix.lower() in _BROWSER_SUFFIXES and _pixels(content):
            return None
        image = Source.of(content).picture(resolution=_STAND_IN_SIDE).image
        path = upload.path.parent / _STAND_IN / f"{upload.name}.jpg"
        path.parent.mkdir(exist_ok=True)
        image.save(path)
        return path

    def example(self, photo: Path) -> Path:
        (self.folder / _EXAMPLES).mkdir(exist_ok=True)
        return Path(shutil.copy(photo, self.folder / _EXAMPLES))

    def new_download(self, name: str) -> Path:
        folder = self.folder / secrets.token_hex(16)
        folder.mkdir()
        return folder / name

    def sweep(self, seconds: float = limits.KEPT_MINUTES * 60, room: int = limits.KEPT_FILE_BYTES) -> None:
        """Delete what has not been used lately, and the oldest of what there is no room for."""
        items = []
        for item in self.folder.iterdir():
            with suppress(OSError):  # Uploads arrive and move meanwhile.
                if item.name != _EXAMPLES:
                    items.append((time.time() - item.stat().st_mtime, bytes_in(item), item))
        for age, size, item in sorted(items):
            room -= size
            if age > seconds or room < 0:
                with suppress(OSError):
                    shutil.rmtree(item) if item.is_dir() else item.unlink()


def bytes_in(item: Path) -> int:
    """Of a file or a folder, in which files may be arriving and moving. Links count for nothing."""
    total = 0
    with suppress(OSError):
        for path in (item, *item.rglob("*")):
            with suppress(OSError):
                total += path.stat().st_size if path.is_file() and not path.is_symlink() else 0
    return total


def _pixels(content: bytes) -> int:
    with suppress(Exception), Image.open(BytesIO(content)) as image:
        return image.width * image.height
    return 0  # The Detector says what is wrong with it.
