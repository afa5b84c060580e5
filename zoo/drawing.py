"""Boxes and labels that stay legible at any image size."""

import unicodedata
from collections.abc import Sequence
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
_TINT = 105
_LONGEST_LABEL = 40
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def label_colours(labels: Sequence[str], queries: Sequence[str]) -> dict[str, str]:
    """A label takes its query's place in the palette, so it keeps its colour from one image to the next."""
    names = dict.fromkeys([*queries, *labels] if len(queries) <= len(_PALETTE) else labels)
    return {name: _PALETTE[number % len(_PALETTE)] for number, name in enumerate(names)}


def draw_masks(image: Image.Image, masks: Masks, labels: Sequence[str], queries: Sequence[str]) -> None:
    """Tint each mask and outline it. Large ones go first, so that they hide no small one."""
    colours, line = label_colours(labels, queries), max(1, round((image.width * image.height) ** 0.5 / 400))
    for row in np.argsort(-masks.areas, kind="stable").tolist():
        stencil = Image.fromarray(masks[row]).resize(image.size, Image.Resampling.NEAREST)
        if bounds := stencil.getbbox():
            inside = np.asarray(stencil.crop(bounds))
            padded, far = np.pad(inside, line), 2 * line
            core = padded[far:, line:-line] & padded[:-far, line:-line]
            core &= padded[line:-line, far:] & padded[line:-line, :-far]
            opacity = np.where(core, np.uint8(_TINT), np.uint8(255)) * inside
            image.paste(colours[labels[row]], bounds, Image.fromarray(opacity))


def draw_boxes(
    image: Image.Image, boxes: np.ndarray, labels: Sequence[str], scores: np.ndarray, queries: Sequence[str]
) -> None:
    """Draw in place. The detections are best first: those are drawn on top, and place their tags first."""
    canvas = ImageDraw.Draw(image)
    scale = max(image.size)  # A picture is shown with its long side fitted to the screen.
    line, text_size = max(1, round(scale / 270)), max(10, round(min(scale / 38, min(image.size) / 5)))
    font, padding = ImageFont.load_default(text_size), max(2, text_size // 4)
    colours = label_colours(labels, queries)

    tags, texts = np.empty((0, 4)), []
    for box, label, score in zip(boxes, labels, scores, strict=True):
        texts.append(f"{_printable(label)} {score:.2f}")
        size = canvas.textlength(texts[-1], font) + 2 * padding, text_size + 1.5 * padding
        tags = np.vstack([tags, _tag_position(box, size, image.size, tags)])
    for box, label in zip(boxes[::-1].tolist(), reversed(labels), strict=True):
        canvas.rectangle(box, outline="#101010", width=line + max(1, line // 3))
        canvas.rectangle(box, outline=colours[label], width=line)
    for tag, text, label in zip(tags[::-1].tolist(), reversed(texts), reversed(labels), strict=True):
        canvas.rectangle(tag, fill=colours[label])
        ink = "black" if ImageColor.getcolor(colours[label], "L") > 125 else "white"  # type: ignore[operator]
        canvas.text((tag[0] + padding, (tag[1] + tag[3]) / 2), text, ink, font, anchor="lm")


def _tag_position(
    box: np.ndarray, size: tuple[float, float], frame: tuple[int, int], taken: np.ndarray
) -> np.ndarray:
    """The first spot along the box's top or bottom edge that no earlier tag covers, or the least covered."""
    (x0, y0, x1, y1), (width, height) = box, size
    rows = (y0 - height, y0, y1 - height, y1, y0 + height)
    spots = np.array([(x, y) for x in (x0, max(x0, x1 - width)) for y in rows])
    spots = spots.clip(0, np.maximum(np.subtract(frame, size), 0))
    spots = np.hstack([spots, spots + size])
    return spots[iou(spots, taken).sum(axis=1).round(3).argmin()]


def _printable(label: str) -> str:
    # Pillow's own font, the only one that every machine has, lacks accented letters.
    letters = unicodedata.normalize("NFKD", " ".join(label.translate(_PLAIN_QUOTES).split()))
    text = "".join(letter for letter in letters if not unicodedata.combining(letter))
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
