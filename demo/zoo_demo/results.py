"""A search, and what it found at any threshold."""

import base64
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np
from PIL import Image

from zoo.catalogue import Entry
from zoo.detections import Detections
from zoo.images import Picture
from zoo.sources import Source
from zoo_demo import limits
from zoo_demo.files import Upload
from zoo_demo.tasks import Task

_SHOWN_SIDE = 1200
_CROP_SIDE = 160


@dataclass(frozen=True)
class Search:
    upload: Upload
    entry: Entry
    texts: tuple[str, ...]
    """The queries, or else the one caption or question."""
    task: Task = Task.FIND
    masks: bool = False

    @property
    def top(self) -> int:
        return limits.SHOWN_MASKS if self.masks else limits.SHOWN_BOXES


@dataclass(frozen=True, kw_only=True)
class _Shrunk(Source):
    """Stands for the upload while drawing, so that a redraw decodes nothing."""

    shown: Picture

    def picture(self, *, resolution: int | None = None, colour_profile: bool = True) -> Picture:
        return self.shown


class Result:
    """The best boxes however low their scores, so that another threshold is only a selection."""

    def __init__(self, search: Search, found: Detections, seconds: float, ran_on: str) -> None:
        self.search, self.seconds, self.ran_on = search, seconds, ran_on
        picture = found.picture(max_side=_SHOWN_SIDE)
        # Labels drawn on a small image would blur as the page enlarges it.
        scale = _SHOWN_SIDE / max(picture.size)
        picture = picture.resize((round(picture.width * scale), round(picture.height * scale)))
        shrunk = _Shrunk(name=None, shown=Picture(picture, (found.width, found.height)))
        self.found = replace(found, image=search.upload.name, source=shrunk)
        self.thumbnails = [_thumbnail(crop) for crop in _small_crops(found, picture)]
        self.bytes = 4 * picture.width * picture.height + sum(map(len, self.thumbnails))
        self.bytes += getattr(found.masks, "nbytes", 0)

    def at(self, threshold: float) -> Detections:
        """For drawing on the page. Boxes without a score pass any threshold."""
        return self.found[~(self.found.scores < threshold)]

    def at_full_size(self, threshold: float) -> Detections:
        return replace(self.at(threshold), source=Source.of(self.search.upload.read()))

    def is_cut_short(self, threshold: float) -> bool:
        return len(self.at(threshold)) >= self.search.top

    def command(self, threshold: float, options: Sequence[str]) -> str:
        """The command line that finds the same."""
        search = self.search
        arguments, options = [search.upload.name, *search.texts], ["-m", search.entry.name, *options]
        if search.task == Task.GROUND:
            options = ["--caption", arguments.pop(), *options]
        if threshold != search.entry.threshold and not np.isnan(self.found.scores).any():
            options += ["--threshold", f"{threshold:g}"]
        if self.is_cut_short(threshold):
            options += ["--top", str(search.top)]
        if search.masks:
            options += ["--masks"]
        dashed = any(argument.startswith("-") for argument in arguments)
        words = [*options, "--", *arguments] if dashed else [*arguments, *options]
        return shlex.join(["zoo", "ask" if search.task == Task.ASK else "predict", *words])


def data_url(image: Image.Image) -> str:
    """Pictures travel inside the page, so showing one leaves no file behind."""
    buffer, kind = BytesIO(), "png" if image.mode == "RGBA" else "jpeg"
    image.save(buffer, kind, quality=85, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _small_crops(found: Detections, picture: Image.Image) -> list[Image.Image]:
    if found.masks is not None:
        return found.cutouts()
    width, height = (max(1, side // 2) for side in picture.size)
    boxes = found.boxes * np.array([width / found.width, height / found.height] * 2)
    source = Source(None, picture.resize((width, height), Image.Resampling.BOX))
    return replace(found, boxes=boxes, width=width, height=height, source=source).crops()


def _thumbnail(crop: Image.Image) -> str:
    crop.thumbnail((_CROP_SIDE, _CROP_SIDE), Image.Resampling.BILINEAR)
    return data_url(crop)
