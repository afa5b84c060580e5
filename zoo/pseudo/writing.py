"""`refs.json`, the referring format that `zoo eval` and `zoo train` read, and the contact sheet's marks."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from zoo.data.writing.coco import listed_text, next_id
from zoo.labelling.listings import update_listing
from zoo.labelling.sheet import Mark
from zoo.labelling.workspace import Contents, Item, Record, Workspace
from zoo.pseudo.queries import Generator
from zoo.pseudo.scene import Object

IMAGES = "images"
REFS = "refs.json"


def write_refs(workspace: Workspace, contents: Contents, generator: Generator, model: str) -> None:
    def text() -> Iterator[str]:
        info = {"description": f"Model-labelled by {model}, with zoo pseudo", "model_labelled": True}
        yield f'{{"info": {json.dumps(info | {"model": model} | asdict(generator))},\n'
        yield from listed_text("images", _images(contents, 1))
        yield ",\n"
        yield from listed_text("annotations", _annotations(contents, generator, 1, 1))
        yield "}\n"

    def extend(content: dict[str, Any], new: list[Item]) -> None:
        first_image, first = next_id(content["images"]), next_id(content["annotations"])
        content["images"] += _images(new, first_image)
        content["annotations"] += _annotations(new, generator, first_image, first)

    if not workspace.write(REFS, text()):
        update_listing(workspace, REFS, [item for item in contents if item.is_new], contents.gone, extend)


def marks(generator: Generator, record: Record) -> list[Mark]:
    """Each object once, under the fullest of its queries."""
    texts: dict[Object, list[str]] = {}
    for query in generator(record):
        texts.setdefault(query.target, []).append(query.text)
    return [
        Mark(max(own, key=len) + (f" (+{len(own) - 1})" if own[1:] else ""), target.score, target.box)
        for target, own in texts.items()
    ]


def _images(items: Iterable[Item], first: int) -> Iterator[dict[str, Any]]:
    return ({"id": number, **item.listing} for number, item in enumerate(items, first))


def _annotations(
    items: Iterable[Item], generator: Generator, first_image: int, first: int
) -> Iterator[dict[str, Any]]:
    drawn = (
        (image, item.split, query)
        for image, item in enumerate(items, first_image)
        for query in generator(item.record)
    )
    for number, (image, split, query) in enumerate(drawn, first):
        x0, y0, x1, y1 = query.target.box
        yield {
            "id": number,
            "image_id": image,
            "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
            "expression": query.text,
            "noun": query.target.noun,
            "score": query.target.score,
        } | ({"source": split} if split else {})
