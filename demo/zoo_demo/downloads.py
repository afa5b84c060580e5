"""The files that a visitor takes away, made when asked for and at the image's full size."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

from zoo.detections import Detections
from zoo.sources import Source


def _write_json(found: Detections, path: Path) -> None:
    path.write_text(found.to_json() + "\n")


def _write_crops(found: Detections, path: Path) -> None:
    found = replace(found, source=Source(None, found.picture()))
    with ZipFile(path, "w") as archive:
        # One at a time, because each can be as large as the image.
        for row, label in enumerate(found.labels):
            one = found[row : row + 1]
            name = f"{row + 1:03d}-{'-'.join(re.findall(r'[A-Za-z0-9]+', label))[:60]}".rstrip("-")
            if one.masks is None:
                with archive.open(f"{name}.jpg", "w") as file:
                    one.crops()[0].save(file, "JPEG", quality=95)
            else:
                with archive.open(f"{name}.png", "w") as file:
                    one.cutouts()[0].save(file, "PNG", compress_level=3)


DOWNLOADS: dict[str, tuple[str, Callable[[Detections, Path], None]]] = {
    "Picture": ("-found.jpg", Detections.save),
    "JSON": (".json", _write_json),
    "Crops": ("-crops.zip", _write_crops),
}
"""For each button, how the file's name ends and what writes it."""
