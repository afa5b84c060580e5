"""COCO's JSON, written as a stream with one line for each image or object."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from zoo.data.shapes import to_masks

Record = Mapping[str, Any]
Images = Callable[[], Iterable[tuple[Record, Record]]]
"""Each call gives every image anew: its entry in `images` without an id, and its record."""


def coco_text(images: Images, classes: Sequence[str], info: Record) -> Iterator[str]:
    ids = {name: number for number, name in enumerate(classes, 1)}
    yield f'{{"info": {json.dumps(info)},\n"licenses": [],\n'
    yield from listed_text(
        "categories", ({"id": n, "name": name, "supercategory": ""} for name, n in ids.items())
    )
    yield ",\n"
    yield from listed_text("images", _entries(images, 1))
    yield ",\n"
    yield from listed_text("annotations", _annotations(images, ids, 1, 1))
    yield "}\n"


def extend_coco(content: dict[str, Any], images: Images, classes: Sequence[str]) -> None:
    """Add images to a file that has been through other hands, which may have numbered everything anew."""

    def next_id(kind: str) -> int:
        return 1 + max((int(item["id"]) for item in content[kind]), default=0)

    for name in classes:
        if all(item["name"] != name for item in content["categories"]):
            content["categories"].append({"id": next_id("categories"), "name": name, "supercategory": ""})
    ids = {item["name"]: item["id"] for item in content["categories"]}
    first_image, first_object = next_id("images"), next_id("annotations")
    content["images"] += _entries(images, first_image)
    content["annotations"] += _annotations(images, ids, first_image, first_object)


def _entries(images: Images, first: int) -> Iterator[Record]:
    for number, (entry, record) in enumerate(images(), first):
        yield {"id": number, **entry, "width": record["width"], "height": record["height"]}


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
