"""Referring expressions: the zoo's JSON, and RefCOCO's own files."""

import pickle
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from zoo.data.coco import Content, known, read_images
from zoo.data.dataset import Dataset, Expression, Id, Sample
from zoo.data.records import (
    DataError,
    coco_box,
    has_area,
    identifier,
    listed,
    note_empty_boxes,
    read_json,
    record,
)
from zoo.data.splits import Wanted
from zoo.errors import brief


def holds_expressions(content: Content) -> bool:
    items = content.get("annotations") or content.get("absent")
    return isinstance(items, list) and any(isinstance(item, dict) and "expression" in item for item in items)


def read_expressions(path: Path, content: Content, wanted: Wanted) -> Dataset:
    """A split is a `source`, or a word that several share."""
    samples = read_images(path, content, wanted.images)
    found: list[tuple[Id, Expression]] = []
    for key in ("annotations", "absent"):
        for where, item in listed(path, content, key):
            with record(path, where):
                image = known(item["image_id"], samples, "image_id", "images")
                box = coco_box(item["bbox"]) if key == "annotations" else None
                source, number = str(item.get("source") or ""), identifier(item.get("id", len(found)))
                found.append((image, Expression(_text(item["expression"]), box, source, number)))
    splits = tuple(sorted({item.source for _, item in found} - {""}))
    if wanted.split is not None:
        sources = wanted.all_matching(path, splits)
        found = [(image, item) for image, item in found if item.source in sources]
    return Dataset(path=path, samples=_gather(samples, found), split=wanted.split, splits=splits)


def read_refcoco(path: Path, wanted: Wanted) -> Dataset:
    """`refs(unc).p` and the like, with the `instances.json` beside it."""
    references = _unpickle(path)
    instances = path.with_name("instances.json")
    if not isinstance(content := read_json(instances), dict):
        raise DataError(f"{instances} is not a COCO annotation file.")
    samples = read_images(instances, content, wanted.images)
    boxes = {}
    for where, item in listed(instances, content, "annotations"):
        with record(instances, where):
            boxes[identifier(item["id"])] = coco_box(item["bbox"])
    found = []
    for where, item in listed(path, {"references": references}, "references"):
        with record(path, where):
            image = known(item["image_id"], samples, "image_id", f"images of {instances.name}")
            box = boxes[known(item["ann_id"], boxes, "ann_id", f"annotations of {instances.name}")]
            for sentence in item["sentences"]:
                text, number = _text(sentence["sent"]), identifier(sentence["sent_id"])
                found.append((image, Expression(text, box, str(item["split"]), number)))
    splits = tuple(sorted({item.source for _, item in found}))
    if split := wanted.choose(path, splits):
        found = [(image, item) for image, item in found if item.source == split]
    return Dataset(path=path, samples=_gather(samples, found), split=split, splits=splits)


class _PlainUnpickler(pickle.Unpickler):
    """Lists, dicts, strings and numbers need no class or function, and all code would come through one."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain data is read")


def _unpickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _PlainUnpickler(file, encoding="utf-8", errors="replace").load()
    except Exception as error:  # A damaged pickle raises many kinds.
        raise DataError(f"Cannot read {path}: {brief(error)}.") from error


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"its expression is {value!r}, and must be text")
    return value.strip()


def _gather(samples: Mapping[Id, Sample], found: list[tuple[Id, Expression]]) -> list[Sample]:
    by_image, empty = defaultdict(list), []
    for image, item in found:
        if item.box is None or has_area(item.box):
            by_image[image].append(item)
        else:
            empty.append(f"expression {item.id!r}")
    note_empty_boxes(empty)
    return [replace(samples[key], expressions=tuple(by_image[key])) for key in samples if key in by_image]
