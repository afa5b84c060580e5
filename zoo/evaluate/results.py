"""Predictions in COCO's results format, read and written."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from zoo.data import DataError, Dataset, Id, Sample
from zoo.data.pictures import UNDOING, forward, turn_boxes, turn_masks
from zoo.data.plausibility import check_boxes
from zoo.data.records import coco_box, identifier, listed, number, read_json, record
from zoo.data.shapes import encode, to_masks
from zoo.evaluate.found import Found, with_sizes
from zoo.files import replacing

Row = Mapping[str, Any]


def read_results(path: Path, dataset: Dataset, *, masks: bool = False) -> list[Found]:
    """One `Found` for each sample."""
    rows = read_json(path)
    if not isinstance(rows, list):
        raise DataError(
            f"{path} must be a list of predictions, each with image_id, category_id, bbox and score."
        )
    reader = _Reader(dataset)
    found = None if masks or dataset.is_referring else reader.all_at_once(rows)
    if found is None:
        parsed = []
        for where, row in listed(path, {"predictions": rows}, "predictions"):
            with record(path, where):
                parsed.append(reader.one(row, masks))
        images, classes, boxes, scores, shapes = zip(*parsed, strict=True) if parsed else [()] * 5
        found = (
            np.array(images),
            Found(np.array(boxes), np.array(scores), np.array(classes), shapes if masks else None),
        )
    owners, every = found
    if 0 < len(unscored := np.flatnonzero(np.isnan(every.scores))) < len(every):
        raise DataError(f"{path}, predictions[{unscored[0]}]: its score is null, though others have one.")
    order = np.argsort(owners, kind="stable")
    by_image = [
        every[order[start:end]]
        for start, end in pairwise(owners[order].searchsorted(range(len(dataset) + 1)))
    ]
    check_boxes(path, dataset.samples, [one.boxes for one in by_image])
    return by_image


def write_results(path: Path, dataset: Dataset, found: Sequence[Found]) -> None:
    """In the frame and with the ids of the annotation file, so that other tools can score them."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write("[")
        for position, row in enumerate(_rows(dataset, found)):
            file.write((",\n" if position else "\n") + json.dumps(row))
        file.write("\n]\n")


class _Reader:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._referring = dataset, dataset.is_referring
        samples = list(enumerate(dataset.samples))
        bases = [sample.name.rpartition("/")[2] for sample in dataset.samples]
        uses = Counter(bases)
        self._images: dict[Id, int] = {base: n for n, base in enumerate(bases) if uses[base] == 1}
        self._images |= {sample.name: n for n, sample in samples} | {sample.id: n for n, sample in samples}
        self._classes = {name: n for n, name in enumerate(dataset.classes)} | dict(dataset.class_ids)

    def all_at_once(self, rows: list[Any]) -> tuple[np.ndarray, Found] | None:
        """Ten times as fast as `one`, for a file without faults."""
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            images = _looked_up([row["image_id"] for row in rows], self._images)
            classes = _looked_up([row["category_id"] for row in rows], self._classes)
            boxes = np.array([row["bbox"] for row in rows], np.float64)
            scores = np.array([row["score"] for row in rows], np.float64)
            shaped = boxes.shape == (len(rows), 4) and scores.ndim == 1
            if shaped and np.isfinite(boxes).all() and np.isfinite(scores).all() and boxes[:, 2:].min() >= 0:
                boxes[:, 2:] += boxes[:, :2]
                return images, Found(boxes, scores, classes)
        return None

    def one(self, row: Row, masks: bool) -> tuple[Any, ...]:
        image = self._position(row, "image_id", self._images, "images")
        sample = self._dataset.samples[image]
        if self._referring:
            category = _expression(row, sample)
        else:
            category = self._position(row, "category_id", self._classes, "categories")
        shape = encode(row["segmentation"], sample.width, sample.height) if masks else None
        box = coco_box(coco_masks.toBbox(shape).tolist() if shape and "bbox" not in row else row["bbox"])
        return image, category, box, np.nan if row["score"] is None else number(row["score"], "score"), shape

    def _position(self, row: Row, key: str, positions: Mapping[Id, int], kind: str) -> int:
        try:
            return _position(value := row[key], positions)
        except KeyError:
            if key not in row:
                raise
            split = f" (split {self._dataset.split})" if self._dataset.split else ""
            raise ValueError(
                f"its {key} {value!r} is not among the {kind} of {self._dataset.path}{split}"
            ) from None


def _position(value: Any, positions: Mapping[Id, int]) -> int:
    """By id, or else by name."""
    key = identifier(value)
    return positions[key if key in positions or not isinstance(value, str) else forward(value)]


def _looked_up(values: list[Any], positions: Mapping[Id, int]) -> np.ndarray:
    distinct = {value: _position(value, positions) for value in set(values)}
    return np.fromiter(map(distinct.__getitem__, values), np.intp, len(values))


def _expression(row: Row, sample: Sample) -> int:
    """By its text, or its annotation's id, or both."""
    text = str(row["expression"]).strip() if "expression" in row else None
    key = row.get("annotation_id", row.get("category_id"))
    if text is None and key is None:
        raise KeyError("expression")
    for position, item in enumerate(sample.expressions):
        if text in (None, item.text) and (key is None or identifier(key) == item.id):
            return position
    raise ValueError(f"the image {sample.id!r} has no expression {key if text is None else text!r}")


def _rows(dataset: Dataset, found: Sequence[Found]) -> Iterator[Row]:
    ids = {position: key for key, position in reversed(list(dataset.class_ids.items()))}
    for sample, one in zip(dataset.samples, found, strict=True):
        one = _as_stored(one, sample) if sample.turned in UNDOING else one
        columns = one.classes.tolist(), with_sizes(one.boxes).tolist(), one.scores.tolist()
        for position, (category, box, score) in enumerate(zip(*columns, strict=True)):
            row: dict[str, Any] = {"image_id": sample.id}
            if sample.expressions:
                row |= {"annotation_id": (item := sample.expressions[category]).id, "expression": item.text}
            else:
                row["category_id"] = ids.get(category, category)
            row |= {"bbox": [round(side, 5) for side in box], "score": None if np.isnan(score) else score}
            yield row | ({"segmentation": one.masks[position]} if one.masks else {})


def _as_stored(found: Found, sample: Sample) -> Found:
    back, size = UNDOING[sample.turned], (sample.width, sample.height)
    masks = found.masks and turn_masks(to_masks(list(found.masks), *size), back).to_coco()
    return replace(found, boxes=turn_boxes(found.boxes, back, *size), masks=masks)
