"""A search, and what it found at any threshold."""

import base64
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np
from PIL import Image

from zoo.catalogue import Entry
from zoo.crops import cut_out
from zoo.detections import Detections
from zoo.masks import Masks
from zoo.query.explaining import Explanation
from zoo.request import default_threshold
from zoo.sources import Source
from zoo_demo import limits
from zoo_demo.files import Upload
from zoo_demo.tasks import MODES, Task

_SHOWN_SIDE = 1200
_CROP_SIDE = 160
_COMMANDS = {Task.SEMANTIC: "segment", Task.PANOPTIC: "segment", Task.ASK: "ask"}


@dataclass(frozen=True)
class Search:
    upload: Upload
    entry: Entry
    texts: tuple[str, ...]
    """The queries, or else the one caption or question."""
    task: Task = Task.FIND
    masks: bool = False
    stuff: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """In a comparison, the queries that this model has no class for."""

    @property
    def top(self) -> int:
        return limits.SHOWN_MASKS if self.masks else limits.SHOWN_BOXES


class Result:
    """The best boxes however low their scores, so that another threshold is only a selection."""

    def __init__(self, search: Search, found: Detections, seconds: float, ran_on: str) -> None:
        self.search, self.seconds, self.ran_on = search, seconds, ran_on
        self.found = replace(found, image=search.upload.name, source=None)
        self._shown = _at_page_size(found)
        self.thumbnails = [_thumbnail(self._shown[row : row + 1]) for row in range(len(found))]
        self.bytes = 4 * self._shown.width * self._shown.height + sum(map(len, self.thumbnails))

    def at(self, threshold: float) -> Detections:
        """Boxes without a score pass any threshold."""
        return replace(self.found[~(self.found.scores < threshold)], explanations=None)

    def explanations(self, threshold: float) -> list[Explanation]:
        return [explanation.at(threshold) for explanation in self.found.explanations or ()]

    def draw(self, threshold: float) -> Image.Image:
        return self._shown[: len(self.at(threshold))].draw()

    def at_full_size(self, threshold: float) -> Detections:
        return replace(self.at(threshold), source=Source.of(self.search.upload.read()))

    def is_cut_short(self, threshold: float) -> bool:
        return len(self.at(threshold)) >= self.search.top

    def command(self, threshold: float, settings: Sequence[str]) -> str:
        """The command line that finds the same. `settings` are the server's own options."""
        search = self.search
        arguments, options = [search.upload.name, *search.texts], ["-m", search.entry.name, *settings]
        if search.task == Task.GROUND:
            options = ["--caption", arguments.pop(), *options]
        if mode := MODES.get(search.task):
            options = [*(f"--stuff={label}" for label in search.stuff), "--mode", mode, *options]
        default = default_threshold(search.entry, "--raw" in settings, mode)
        if threshold != default and search.entry.family.gives_confidence:
            options += ["--threshold", f"{threshold:g}"]
        if self.is_cut_short(threshold):
            options += ["--top", str(search.top)]
        if search.masks:
            options += ["--masks"]
        dashed = any(argument.startswith("-") for argument in arguments)
        words = [*options, "--", *arguments] if dashed else [*arguments, *options]
        return shlex.join(["zoo", _COMMANDS.get(search.task, "predict"), *words])


def data_url(image: Image.Image) -> str:
    """Pictures travel inside the page, so showing one leaves no file behind."""
    buffer, kind = BytesIO(), "png" if image.mode == "RGBA" else "jpeg"
    image.save(buffer, kind, quality=85, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _at_page_size(found: Detections) -> Detections:
    """A redraw then decodes nothing. A small image is enlarged, so that its labels are drawn sharp."""
    picture = found.picture(max_side=_SHOWN_SIDE)
    scale = _SHOWN_SIDE / max(picture.size)
    width, height = size = round(picture.width * scale), round(picture.height * scale)
    masks = None
    if found.masks is not None:
        stencils = (Image.fromarray(mask).resize(size, Image.Resampling.NEAREST) for mask in found.masks)
        masks = Masks.encode(map(np.asarray, stencils), width, height)
    boxes = found.boxes * np.array([width / found.width, height / found.height] * 2)
    source = Source(None, picture.resize(size))
    return replace(found, boxes=boxes, masks=masks, width=width, height=height, source=source)


def _thumbnail(one: Detections) -> str:
    crop = cut_out(one)
    crop.thumbnail((_CROP_SIDE, _CROP_SIDE), Image.Resampling.BILINEAR)
    return data_url(crop)
