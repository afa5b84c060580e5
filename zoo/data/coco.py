"""COCO's JSON, with what LVIS and OVDEval add to it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.data.dataset import Dataset, Id, Sample
from zoo.data.pictures import Finder, forward
from zoo.data.records import (
    DataError,
    coco_box,
    columns,
    flag,
    has_area,
    identifier,
    listed,
    note_empty_boxes,
    number,
    record,
)

Content = Mapping[str, Any]


def read_coco(path: Path, content: Content, images: Path | None) -> Dataset:
    if not content.get("categories"):
        raise DataError(f"{path} has no 'categories'.")
    classes, class_ids, frequencies = _categories(path, content)
    by_name = {name: position for position, name in enumerate(classes)}
    samples = read_images(path, content, images)
    objects: dict[Id, list[tuple[Any, ...]]] = defaultdict(list)
    empty = []
    for where, item in listed(path, content, "annotations"):
        with record(path, where):
            key = known(item["image_id"], samples, "image_id", "images")
            category = known(item["category_id"], class_ids, "category_id", "categories")
            if not has_area(box := coco_box(item["bbox"])):
                empty.append(where)
                continue
            area = number(item.get("area") or (box[2] - box[0]) * (box[3] - box[1]), "area")
            crowd = flag(item.get("iscrowd"), "iscrowd")
            objects[key].append((box, class_ids[category], crowd, area, item.get("segmentation") or None))
    note_empty_boxes(empty)

    def numbered(image: Content, key: str) -> frozenset[int]:
        return frozenset(
            class_ids[known(value, class_ids, key, "categories")] for value in image.get(key) or ()
        )

    labelled = []
    for (where, image), sample in zip(listed(path, content, "images"), samples.values(), strict=True):
        fields = columns(objects[sample.id], "boxes", "classes", "crowd", "areas", "shapes")
        with record(path, where):
            if "neg_category_ids" in image:
                fields["absent"] = numbered(image, "neg_category_ids")
                fields["incomplete"] = numbered(image, "not_exhaustive_category_ids")
            if "neg_text" in image or isinstance(image.get("text"), list):
                fields["asked"] = _asked(image, by_name)
        labelled.append(replace(sample, **fields))
    return Dataset(path=path, samples=labelled, classes=classes, class_ids=class_ids, frequencies=frequencies)


def read_images(path: Path, content: Content, folder: Path | None) -> dict[Id, Sample]:
    """The `images` list, as samples without labels."""
    samples: dict[Id, Sample] = {}
    aliases = []
    for where, image in listed(path, content, "images"):
        with record(path, where):
            if (key := identifier(image["id"])) in samples:
                raise ValueError("an earlier image has the same id")
            # LVIS names its files only by the end of their address.
            aliases.append("/".join(str(image.get("coco_url") or "").split("/")[-2:]))
            width, height = (round(number(image.get(side) or 0, side)) for side in ("width", "height"))
            name = forward(str(image.get("file_name") or aliases[-1]))
            samples[key] = Sample(id=key, name=name, width=width, height=height)
    placed = Finder([folder] if folder else _likely_folders(path)).place(list(samples.values()), aliases)
    return dict(zip(samples, placed, strict=True))


def known(value: Any, among: Mapping[Id, Any], field: str, kind: str) -> Id:
    if (key := identifier(value)) not in among:
        raise ValueError(f"its {field} {value!r} is not among the {kind}")
    return key


def _likely_folders(path: Path) -> list[Path]:
    names = [path.stem, re.split("[_.]", path.stem)[-1], "", "train2014", "mscoco/images/train2014"]
    above = path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."
    homes = [home / inner for home in (path.parent, above) for inner in ("images", "", "data")]
    folders = [home / name for home in homes for name in names]
    return [*folders, *(home / "val2017" for home in homes)]


def _categories(path: Path, content: Content) -> tuple[tuple[str, ...], dict[Id, int], tuple[str, ...]]:
    used = {str(item.get("category_id")) for _, item in listed(path, content, "annotations")}
    parents = {str(item.get("supercategory")) for _, item in listed(path, content, "categories")}
    positions: dict[str, int] = {}
    class_ids: dict[Id, int] = {}
    frequencies: dict[int, str] = {}
    for where, item in listed(path, content, "categories"):
        with record(path, where):
            key = identifier(item["id"])
            if item["name"] is None or not (name := str(item["name"]).strip()):
                raise ValueError("its name is empty")
            if key in class_ids:
                raise ValueError("an earlier category has the same id")
            if item.get("supercategory") == "none" and name in parents and str(item["id"]) not in used:
                continue  # Roboflow lists the project's name as a category above the others.
            class_ids[key] = positions.setdefault(name, len(positions))
            frequencies[class_ids[key]] = str(item.get("frequency") or "")[:1]
    return tuple(positions), class_ids, tuple(frequencies.values()) if any(frequencies.values()) else ()


def _asked(image: Content, by_name: Mapping[str, int]) -> tuple[int, ...]:
    names: list[str] = []
    for key in ("text", "neg_text"):
        value: Sequence[str] = image.get(key) or []
        for name in [value] if isinstance(value, str) else value:
            if (name := str(name).strip()) not in by_name:
                raise ValueError(f"its {key} has {name!r}, which is not among the categories")
            names.append(name)
    return tuple(by_name[name] for name in dict.fromkeys(names))
