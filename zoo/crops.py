"""Each detection as a picture of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace

from PIL import Image

from zoo.detections import Detections
from zoo.sources import Source


def cut_out(one: Detections) -> Image.Image:
    """A single detection's mask, or else its box."""
    return (one.crops() if one.masks is None else one.cutouts())[0]


def named_crops(found: Detections) -> Iterator[tuple[str, Image.Image]]:
    """With file names such as `001-red-car.jpg`, one at a time: all at once could fill the memory."""
    if found:
        found = replace(found, source=Source(None, found.picture()))
    for row, label in enumerate(found.labels):
        # Only letters and digits of a label, so that it is never a path or a formula.
        stem = "-".join([f"{row + 1:03d}", *re.findall(r"[A-Za-z0-9]+", label[:60])])
        yield stem + (".jpg" if found.masks is None else ".png"), cut_out(found[row : row + 1])
