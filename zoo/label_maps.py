"""A result's masks as one map of numbers, saved as a PNG with its legend."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageColor

from zoo.drawing import save_picture, segment_colours
from zoo.errors import UsageError, ZooError, brief
from zoo.family import Mode
from zoo.files import write_text

if TYPE_CHECKING:
    from zoo.detections import Detections

_MOST_VALUES = 2**16 - 1


def label_map(found: "Detections") -> np.ndarray:
    if found.masks is None:
        raise UsageError("A label map needs masks. Ask for them with segment() or masks=True.")
    values = _values(found)
    pixels = np.zeros((found.height, found.width), np.min_scalar_type(max(values, default=0)), order="F")
    for row in reversed(range(len(found))):  # Where instances overlap, the better one shows.
        np.copyto(pixels, values[row], where=found.masks[row])
    return np.ascontiguousarray(pixels)


def legend_path(path: Path) -> Path:
    return path.with_suffix(".legend.json")


def require_png(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UsageError(f"Cannot save a label map as {path.name}. Only .png keeps its numbers.")


def save_label_map(found: "Detections", path: Path) -> None:
    require_png(path)
    if (most := max(_values(found), default=0)) > _MOST_VALUES:
        raise UsageError(f"A PNG holds {_MOST_VALUES:,} values, and this map needs {most:,}.")
    image, legend = Image.fromarray(label_map(found)), _legend(found)
    if image.mode == "L":  # With a palette it is both the numbers and a picture.
        palette = np.zeros((256, 3), np.uint8)
        for segment in legend["segments"]:
            palette[segment["value"]] = ImageColor.getrgb(segment["colour"])
        image.putpalette(palette.tobytes())
    save_picture(image, path)
    try:
        write_text(legend_path(path), json.dumps(legend, indent=1) + "\n")
    except OSError as error:
        raise ZooError(f"Cannot write {legend_path(path)}: {brief(error)}.") from error


def _values(found: "Detections") -> list[int]:
    """In a semantic map a label keeps its number from one image to the next."""
    if found.mode is Mode.SEMANTIC:
        return [found.queries.index(label) + 1 for label in found.labels]
    return list(range(1, len(found) + 1))


def _legend(found: "Detections") -> dict[str, Any]:
    record, colours = found.to_dict(), segment_colours(found.labels, found.queries)
    record["segments"] = [
        {"value": value, "colour": colour, **{key: detection[key] for key in detection if key != "mask"}}
        for value, colour, detection in zip(_values(found), colours, record.pop("detections"), strict=True)
    ]
    return record
