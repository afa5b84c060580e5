"""A training image, with its expressions and their boxes, as the network meets it this time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from zoo.plugin import Size, clip
from zoo.train import jitter_colours, mirror_boxes
from zoo_pseudo_q.design import Placement

_ZOOMS = np.arange(448, 641, 32) / 640
_CROP_SHORT_SIDES = (400, 500, 600)
_CROP_SIDES = (384, 600)
_CROP_TRIES = 20
_JITTER = 0.4
# Whole words, so that "bright" keeps its meaning. People also write "leftmost" and "righthand".
_SIDE = re.compile(r"\b(top|bottom|upper|lower|far|front|back)?(left|right)(most|hand|side|wards?)?\b")
_PLACE = re.compile(rf"{_SIDE.pattern}|\b(top|bottom)(most)?\b|\b(middle|center|centre)\b")


class View(NamedTuple):
    canvas: np.ndarray
    texts: Sequence[str]
    targets: np.ndarray
    """(N, 4), as the network's outputs."""


def mirrored(text: str) -> str:
    other = {"left": "right", "right": "left"}
    return _SIDE.sub(lambda found: f"{found[1] or ''}{other[found[2]]}{found[3] or ''}", text.lower())


def plain_view(image: Image.Image, texts: Sequence[str], boxes: np.ndarray, side: int) -> View:
    """As in inference. `boxes` are in the image's pixels."""
    placement = Placement.centred(image.size, side)
    resized = image.resize(placement.size, Image.Resampling.BILINEAR)
    return View(placement.canvas(resized), texts, placement.to_outputs(boxes))


def random_view(
    image: Image.Image, texts: Sequence[str], boxes: np.ndarray, side: int, random: np.random.Generator
) -> View:
    if random.random() < 0.5 and not any(_PLACE.search(text.lower()) for text in texts):
        left, top, right, bottom = _window(image.size, boxes, random)
        image = image.crop((left, top, right, bottom))
        boxes = clip(boxes - [left, top, left, top], image.size)
    if random.random() < 0.5:
        image, texts = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), [mirrored(text) for text in texts]
        boxes = mirror_boxes(boxes, image.width)
    placement = Placement.centred(image.size, side, round(side * random.choice(_ZOOMS)))
    left, top = random.integers(side - np.array(placement.size), endpoint=True).tolist()
    placement = placement._replace(corner=(left, top))
    image = image.resize(placement.size, Image.Resampling.BILINEAR)
    if random.random() < 0.8:
        image = jitter_colours(image, _JITTER, random)
    return View(placement.canvas(image), texts, placement.to_outputs(boxes))


def _window(size: Size, boxes: np.ndarray, random: np.random.Generator) -> list[int]:
    """A crop that holds the centre of every box, or else the whole image."""
    centres, scale = (boxes[:, :2] + boxes[:, 2:]) / 2, min(size) / random.choice(_CROP_SHORT_SIDES)
    for _ in range(_CROP_TRIES):
        sides = np.ceil(random.uniform(*_CROP_SIDES, 2) * scale).astype(int).clip(max=size)
        start = random.integers(size - sides, endpoint=True)
        if ((start < centres) & (centres < start + sides)).all():
            return [*start.tolist(), *(start + sides).tolist()]
    return [0, 0, *size]
