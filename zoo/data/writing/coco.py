"""COCO's JSON, written as a stream with one line for each image or object."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from zoo.data.shapes import to_masks

Record = Mapping[str, Any]
Images = Callable[[], Iterable[tuple[Record, Record]]]
"""Each call gives every image anew: its entry in `images` but for the id, and its record."""


def coco_text(images: Images, classes: Sequence[str], info: Record) -> Iterator[str]:
    ids = {name: number for number, name in enumerate(classes, 1)}
    yield f'{{"info": {json.dumps(info)},\n"licenses": [],\n'
    yield from listed_text("categories", (_category(number, name) for name, number in ids.items()))
    yield ",\n"
    yield from listed_text("images", _entries(images, 1))
    yield ",\n"
    yield from listed_text("annotations", _annotations(images, ids, 1, 1))
    yield "}\n"


def extend_coco(content: dict[str, Any], images: Images, classes: Sequence[str]) -> None:
    """Add images to a file that has been through other hands, which may have numbered everything anew."""
    for name in classes:
        if all(item["name"] != name for item in content["categories"]):
            content["categories"].append(_category(next_id(content["categories"]), name))
    ids = {item["name"]: item["id"] for item in content["categories"]}
    first_image, first_object = next_id(content["images"]), next_id(content["annotations"])
    content["images"] += _entries(images, first_image)
    content["annotations"] += _annotations(images, ids, first_image, first_object)


def next_id(records: Iterable[Record]) -> int:
    return 1 + max((int(record["id"]) for record in records if "id" in record), default=0)


def _category(number: int, name: str) -> Record:
    return {"id": number, "name": name, "supercategory": ""}


def _entries(images: Images, first: int) -> Iterator[Record]:
    return ({"id": number, **entry} for number, (entry, _) in enumerate(images(), first))


def _annotations(images: Images, ids: Mapping[str, int], first_image: int, first: int) -> Iterator[Record]:
    found = (
        (image, one)
        for image, (_, record) in enumerate(images(), first_image)
        for one in record["detections"]
    )
    for number, (image, one) in enumerate(found, first):
        x0, y0, x1, y1 = one["box"]
        area, mask = round((x1 - x0) * (y1 - y0), 2), one.get("mask")
        yield {
            "id": number,
            "image_id": image,
            "category_id": ids[one["label"]],
            "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
            "area": int(to_masks([mask], *mask["size"][::-1]).areas[0]) if mask else area,
            "iscrowd": 0,
            "segmentation": mask or [],
        } | ({} if one["score"] is None else {"score": one["score"]})


def listed_text(name: str, items: Iterable[Record]) -> Iterator[str]:
    yield f'"{name}": ['
    for number, item in enumerate(items):
        yield f"{',' if number else ''}\n{json.dumps(item)}"
    yield "\n]"
