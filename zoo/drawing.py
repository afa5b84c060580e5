"""Boxes, masks and labels that stay legible at any image size."""

import colorsys
import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageColor, ImageDraw, ImageFont, UnidentifiedImageError

import zoo.images  # noqa: F401  It teaches Pillow HEIC.
from zoo.boxes import iou
from zoo.errors import UsageError, ZooError, brief
from zoo.files import replacing
from zoo.masks import Masks

_PALETTE = (
    "#00c2ff #ff4f5e #a6e22e #ffb300 #b46bff #00e0a4 #ff6fd8 #3d6dff #ff7a1a #f5f13b #1b9e77 #c9a27e"
).split()
_SIGNATURE = "ovd-zoo"
_TINT, _MAP_TINT = 105, 135
_BOX_TAG_LINES, _MAP_TAG_LINES = 38, 46
_SHADES = (0, 0.45, -0.35, 0.22, -0.18, 0.65, -0.5)
_COARSE_SIDE = 200
_SMALLEST_TAGGED, _SMALLEST_UNDER_TAG = 0.0003, 0.008  # Of the picture's area.
_FONTS = ("DejaVuSans.ttf", "Arial.ttf", "arial.ttf", "LiberationSans-Regular.ttf", "NotoSans-Regular.ttf")
_LONGEST_LABEL = 40
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def label_colours(labels: Sequence[str], queries: Sequence[str]) -> dict[str, str]:
    """A label takes its query's place in the palette, so it keeps its colour from one image to the next.

    With more queries than the palette has colours, only the labels that were found take places.
    """
    names = dict.fromkeys([*queries, *labels] if len(queries) <= len(_PALETTE) else labels)
    return {name: _colour(number) for number, name in enumerate(names)}


def segment_colours(labels: Sequence[str], queries: Sequence[str]) -> list[str]:
    """Further segments of a label are lighter and darker shades of its colour."""
    colours, seen, shades = label_colours(labels, queries), Counter[str](), []
    for label in labels:
        rgb, shade = np.array(ImageColor.getrgb(colours[label])), _SHADES[seen[label] % len(_SHADES)]
        shades.append(_hex(rgb + shade * (255 - rgb if shade > 0 else rgb)))
        seen[label] += 1
    return shades


def score_text(score: float) -> str:
    return "" if math.isnan(score) else f"{score:.2f}"


def draw_masks(image: Image.Image, masks: Masks, labels: Sequence[str], queries: Sequence[str]) -> None:
    """Tint each mask and outline it. Large ones go first, so that they hide no small one."""
    colours = label_colours(labels, queries)
    for row in np.argsort(-masks.areas, kind="stable").tolist():
        _tint(image, Image.fromarray(masks[row]), colours[labels[row]], _TINT)


def draw_map(image: Image.Image, masks: Masks, labels: Sequence[str], queries: Sequence[str]) -> None:
    """Segments that do not overlap need no boxes: a label goes within, or beside a small one."""
    colours, tags = segment_colours(labels, queries), _Tags(image, labels, _MAP_TAG_LINES)
    shares = masks.areas / (masks.width * masks.height)
    bounds = masks.bounds * np.divide(image.size * 2, (masks.width, masks.height) * 2)
    for row in np.argsort(-shares, kind="stable").tolist():
        stencil = Image.fromarray(masks[row])
        _tint(image, stencil, colours[row], _MAP_TINT)
        if shares[row] >= _SMALLEST_TAGGED:
            centre = shares[row] >= _SMALLEST_UNDER_TAG and _innermost(stencil, image.size)
            spots = partial(_spots_around, centre) if centre else partial(_spots_along, bounds[row])
            tags.add(labels[row], math.nan, colours[row], spots, may_cover=False)
    tags.draw()


def draw_boxes(
    image: Image.Image, boxes: np.ndarray, labels: Sequence[str], scores: np.ndarray, queries: Sequence[str]
) -> None:
    """Draw in place. The detections are best first: those are drawn on top, and place their tags first."""
    canvas, line = ImageDraw.Draw(image), max(1, round(max(image.size) / 270))
    colours, tags = label_colours(labels, queries), _Tags(image, labels, _BOX_TAG_LINES)
    for box, label, score in zip(boxes, labels, scores, strict=True):
        tags.add(label, score, colours[label], partial(_spots_along, box))
    for box, label in zip(boxes[::-1].tolist(), reversed(labels), strict=True):
        canvas.rectangle(box, outline="#101010", width=line + max(1, line // 3))
        canvas.rectangle(box, outline=colours[label], width=line)
    tags.draw()


class _Tags:
    """Labels on coloured ground that keep out of each other's way. The first added end up on top."""

    def __init__(self, image: Image.Image, labels: Sequence[str], lines: int) -> None:
        """A picture is shown with its long side fitted to the screen, so that side holds so many `lines`."""
        self._canvas, self._frame = ImageDraw.Draw(image), image.size
        self._size = max(10, round(min(max(image.size) / lines, min(image.size) / 5)))
        self._padding = max(2, self._size // 4)
        self._file = None if all(map(str.isascii, labels)) else _system_font()
        self._font = (
            ImageFont.truetype(self._file, self._size) if self._file else ImageFont.load_default(self._size)
        )
        self._places, self._texts = np.empty((0, 4)), list[tuple[str, str]]()

    def add(
        self, label: str, score: float, colour: str, spots: Callable[..., np.ndarray], may_cover: bool = True
    ) -> None:
        """Take the first of the spots that no earlier tag covers, or else the least covered."""
        text = f"{_printable(label, accents=bool(self._file))} {score_text(score)}".rstrip()
        size = self._canvas.textlength(text, self._font) + 2 * self._padding, self._size + 1.5 * self._padding
        corners = spots(*size).clip(0, np.maximum(np.subtract(self._frame, size), 0))
        places = np.hstack([corners, corners + size])
        covered = iou(places, self._places).sum(axis=1).round(3)
        if may_cover or not covered.all():
            self._places = np.vstack([self._places, places[covered.argmin()]])
            self._texts.append((text, colour))

    def draw(self) -> None:
        for place, (text, colour) in zip(self._places[::-1].tolist(), reversed(self._texts), strict=True):
            self._canvas.rectangle(place, fill=colour)
            ink = "black" if ImageColor.getcolor(colour, "L") > 125 else "white"  # type: ignore[operator]
            start = place[0] + self._padding, (place[1] + place[3]) / 2
            self._canvas.text(start, text, ink, self._font, anchor="lm")


def _spots_along(box: np.ndarray, width: float, height: float) -> np.ndarray:
    x0, y0, x1, y1 = box
    rows = (y0 - height, y0, y1 - height, y1, y0 + height)
    return np.array([(x, y) for x in (x0, max(x0, x1 - width)) for y in rows])


def _spots_around(centre: tuple[float, float], width: float, height: float) -> np.ndarray:
    return np.add(centre, [(-width / 2, height * shift) for shift in (-0.5, -1, 0, -1.5, 0.5)])


def _tint(image: Image.Image, stencil: Image.Image, colour: str, strength: int) -> None:
    stencil = stencil.resize(image.size, Image.Resampling.NEAREST)
    if bounds := stencil.getbbox():
        inside = np.asarray(stencil.crop(bounds))
        core = _eroded(inside, max(1, round((image.width * image.height) ** 0.5 / 400)))
        opacity = np.where(core, np.uint8(strength), np.uint8(255)) * inside
        image.paste(colour, bounds, Image.fromarray(opacity))


def _eroded(inside: np.ndarray, step: int) -> np.ndarray:
    padded, far = np.pad(inside, step), 2 * step
    core = padded[far:, step:-step] & padded[:-far, step:-step]
    return inside & core & padded[step:-step, far:] & padded[step:-step, :-far]


def _innermost(stencil: Image.Image, frame: tuple[int, int]) -> tuple[float, float] | None:
    """The point of the frame that lies deepest in the mask. A thin one may have none."""
    cells = [max(1, round(_COARSE_SIDE * side / max(frame))) for side in frame]
    inside = np.asarray(stencil.resize((cells[0], cells[1]), Image.Resampling.NEAREST))
    if not inside.any():
        return None
    while (core := _eroded(inside, 1)).any():
        inside = core
    points = np.argwhere(inside)[:, ::-1]
    x, y = (points[len(points) // 2] + 0.5) / cells * frame
    return x, y


def _colour(number: int) -> str:
    if number < len(_PALETTE):
        return _PALETTE[number]
    hue = number * 0.618034 % 1  # The golden ratio keeps any run of hues far apart.
    return _hex(255 * np.array(colorsys.hsv_to_rgb(hue, (0.85, 0.5, 0.7)[number % 3], (1, 0.8)[number % 2])))


def _hex(rgb: np.ndarray) -> str:
    return "#" + rgb.round().astype(np.uint8).tobytes().hex()


@cache
def _system_font() -> str | None:
    """Pillow's own font, the only one that every machine has, lacks accented letters."""
    for name in _FONTS:
        with suppress(OSError):
            return str(ImageFont.truetype(name).path)
    return None


def _printable(label: str, *, accents: bool) -> str:
    text = unicodedata.normalize("NFKC", " ".join(label.translate(_PLAIN_QUOTES).split()))
    if not accents:
        text = "".join(part for part in unicodedata.normalize("NFD", text) if not unicodedata.combining(part))
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "..."


def picture_format(path: Path) -> str:
    name = Image.registered_extensions().get(path.suffix.lower(), "")
    if name not in Image.SAVE:
        raise UsageError(f"Cannot save a picture as {path.name}. Use a suffix such as .jpg or .png.")
    return name


def drawn_by_zoo(path: str | Path) -> bool | None:
    """Whether `save_picture` wrote this image. None if it is not an image."""
    try:
        with Image.open(path) as image:
            return image.getexif().get(ExifTags.Base.Software) == _SIGNATURE
    except UnidentifiedImageError:
        return None
    except Exception:  # Too large or too damaged to tell, so not ours.
        return False


def save_picture(image: Image.Image, path: Path) -> None:
    name = picture_format(path)
    # JPEG's usual half-resolution colour would smear thin lines.
    options = {"JPEG": {"quality": 92, "subsampling": 0}, "PNG": {"compress_level": 3}}.get(name, {})
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _SIGNATURE
    try:
        with replacing(path) as temporary:
            image.save(temporary, name, exif=exif.tobytes(), **options)
    except (OSError, ValueError) as error:
        raise ZooError(f"Cannot write {path}: {brief(error)}.") from error
