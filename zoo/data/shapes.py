"""Masks as annotation files hold them: COCO's polygons and run lengths."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from zoo.data.dataset import Sample
from zoo.data.records import DataError
from zoo.errors import brief
from zoo.masks import Masks

Encoded = dict[str, Any]


def encode(shape: Any, width: int, height: int) -> Encoded:
    """Compressed run lengths, checked: pycocotools trusts them, and loops or crashes on wrong ones."""
    if isinstance(shape, list):
        return _draw(shape if shape and isinstance(shape[0], list) else [shape], width, height)
    if not isinstance(shape, dict) or not {"size", "counts"} <= shape.keys():
        raise ValueError("its segmentation is neither polygons nor run lengths")
    if list(shape["size"]) != [height, width]:
        raise ValueError(f"its mask's size is {shape['size']}, and the image's is {[height, width]}")
    runs = _runs(shape["counts"])
    if runs.sum() != width * height or runs.min() < 0:
        raise ValueError("its mask's run lengths do not add up to the image")
    return Masks([runs], width, height).to_coco()[0] if isinstance(shape["counts"], list) else shape


def encoded_masks(sample: Sample) -> list[Encoded]:
    """One for each box."""
    encoded = []
    for position, shape in enumerate(sample.shapes):
        try:
            if not shape:
                raise ValueError("it has no segmentation")
            encoded.append(encode(shape, sample.width, sample.height))
        except (ValueError, TypeError) as error:
            where = f"Object {position + 1} of the image {sample.name or sample.id}"
            raise DataError(f"{where} cannot be used as a mask: {brief(error)}.") from error
    return encoded


def to_masks(encoded: list[Encoded], width: int, height: int) -> Masks:
    return Masks([_runs(mask["counts"]).astype(np.uint32) for mask in encoded], width, height)


def masks_of(sample: Sample) -> Masks:
    return to_masks(encoded_masks(sample), sample.width, sample.height)


def _draw(polygons: list[Any], width: int, height: int) -> Encoded:
    outlines = [np.asarray(polygon, np.float64).ravel() for polygon in polygons]
    if not all((np.abs(outline) < 1e6).all() and outline.size % 2 == 0 for outline in outlines):
        raise ValueError("its polygon is not a list of x and y in pixels")
    # Four numbers would be read as a box.
    if not (drawable := [outline.tolist() for outline in outlines if outline.size >= 6]):
        return Masks([np.array([width * height])], width, height).to_coco()[0]
    merged: Any = coco_masks.merge(coco_masks.frPyObjects(drawable, height, width))
    return {"size": [height, width], "counts": merged["counts"].decode()}


def _runs(counts: str | bytes | list[int]) -> np.ndarray:
    """The inverse of `Masks.to_coco`."""
    if isinstance(counts, list):
        return np.array(counts, np.int64)
    codes = np.frombuffer(counts.encode() if isinstance(counts, str) else counts, np.uint8).astype(int) - 48
    if not codes.size or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("its mask's counts are not COCO's run-length encoding")
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes & 31) << 5 * places, starts) - ((codes[ends] >> 4) << 5 * lengths)
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs
