"""Pascal VOC's files. Its pixels count from 1, and a box includes its last row and column."""

from collections.abc import Mapping, Sequence
from functools import cache
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from PIL import Image

from zoo.data.shapes import to_masks

DATABASE = "ovd-zoo"
MOST_MASKS = 254
"""Of classes, and of objects in an image. In a mask's file, 0 is the background and 255 is void."""


def voc_xml(record: Mapping[str, Any], file_name: str, description: str) -> bytes:
    width, height, found = record["width"], record["height"], record["detections"]
    root = Element("annotation")
    _add(root, folder="JPEGImages", filename=file_name)
    _add(SubElement(root, "source"), database=DATABASE, annotation=description)
    _add(SubElement(root, "size"), width=width, height=height, depth=3)
    _add(root, segmented=int(any("mask" in one for one in found)))
    for one in found:
        x0, y0, x1, y1 = map(round, one["box"])
        left, top = min(x0 + 1, width), min(y0 + 1, height)
        element = SubElement(root, "object")
        _add(element, name=one["label"], pose="Unspecified", truncated=0, difficult=0)
        _add(SubElement(element, "bndbox"), xmin=left, ymin=top, xmax=max(x1, left), ymax=max(y1, top))
    indent(root)
    return tostring(root, encoding="utf-8") + b"\n"


def voc_masks(record: Mapping[str, Any], numbers: Mapping[str, int]) -> tuple[bytes, bytes]:
    """The PNGs of classes and of objects. Where masks overlap, the smaller lies on top."""
    size, found = (record["width"], record["height"]), record["detections"]
    masks = to_masks([one["mask"] for one in found], *size)
    classes, objects = np.zeros((2, *size[::-1]), np.uint8)
    for row in np.argsort(-masks.areas, kind="stable").tolist():
        mask = masks[row]
        classes[mask], objects[mask] = numbers[found[row]["label"]] + 1, min(row, MOST_MASKS) + 1
    return _png(classes), _png(objects)


def voc_labelmap(classes: Sequence[str]) -> str:
    """The classes and their colours, as CVAT reads them."""
    colours = (",".join(map(str, _colour(number))) for number in range(len(classes) + 1))
    names = ["background" if "background" not in classes else "_background_", *classes]
    lines = (f"{name}:{colour}::\n" for name, colour in zip(names, colours, strict=True))
    return "# label:color_rgb:parts:actions\n" + "".join(lines)


def _add(parent: Element, **values: object) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)


@cache
def _colour(number: int) -> tuple[int, ...]:
    """VOC deals a number's bits out to red, green and blue in turn, from their highest bits down."""
    return tuple(sum((number >> 3 * bit + part & 1) << 7 - bit for bit in range(8)) for part in range(3))


def _png(values: np.ndarray) -> bytes:
    image, buffer = Image.fromarray(values), BytesIO()
    image.putpalette([part for number in range(256) for part in _colour(number)])
    image.save(buffer, "PNG")
    return buffer.getvalue()
