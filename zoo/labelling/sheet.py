"""The contact sheet: pages that lay the labels over the set's own images, least sure first."""

import heapq
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from zoo.data.writing.outlines import outline
from zoo.drawing import label_colours
from zoo.labelling.workspace import Contents, Item, Record, Workspace

SHEET = "review.html"
_EMPTY = "review-empty.html"
_PER_PAGE = 200
_PAGES = [SHEET, *(f"review-{number}.html" for number in range(2, 6))]


class Mark(NamedTuple):
    label: str
    score: float | None
    box: Sequence[float]
    mask: dict[str, Any] | None = None


def write_sheet(
    workspace: Workspace,
    contents: Contents,
    marks: Callable[[Record], list[Mark]],
    model: str,
    classes: Sequence[str] = (),
) -> None:
    """An image is as sure as its lowest score. Those with nothing found have a page of their own."""

    def lowest(item: Item) -> float:
        return min(1 if mark.score is None else mark.score for mark in marks(item.record))

    found = sum(bool(marks(item.record)) for item in contents)
    shown = heapq.nsmallest(_PER_PAGE * len(_PAGES), (one for one in contents if marks(one.record)), lowest)
    step = math.ceil((len(contents) - found) / _PER_PAGE)
    nothing = (item for item in contents if not marks(item.record))
    empty = [item for number, item in enumerate(nothing) if number % step == 0]
    pages = {name: shown[n * _PER_PAGE : (n + 1) * _PER_PAGE] for n, name in enumerate(_PAGES)}
    pages = {name: items for name, items in (pages | {_EMPTY: empty}).items() if items or name == SHEET}
    links = {name: "Nothing found" if name == _EMPTY else f"Page {n}" for n, name in enumerate(pages, 1)}
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    for name in (*_PAGES, _EMPTY):
        if name not in pages:
            workspace.remove(name)
            continue
        page = template.get_template("sheet.html").generate(
            cards=(_card(item, marks(item.record), classes) for item in pages[name]),
            is_empty=name == _EMPTY,
            shown=len(empty if name == _EMPTY else shown),
            found=found,
            total=len(contents),
            links=links,
            here=name,
            model=model,
            only_class=classes[0] if len(classes) == 1 else None,
        )
        workspace.write(name, page)


def _card(item: Item, marks: list[Mark], classes: Sequence[str]) -> dict[str, Any]:
    width, height = item.record["width"], item.record["height"]
    colours = label_colours([mark.label for mark in marks], classes)
    scores = [mark.score for mark in marks if mark.score is not None]
    drawn = [
        {
            "label": "" if len(classes) == 1 else mark.label,
            "score": "" if mark.score is None else f"{mark.score:.2f}",
            "colour": colours[mark.label],
            "doubtful": mark.score is not None and mark.score == min(scores),
            "box": [
                round(100 * side / size, 2) for side, size in zip(mark.box, (width, height) * 2, strict=True)
            ],
            "points": mark.mask and " ".join(f"{value:g}" for value in outline(mark.mask).ravel()),
        }
        for mark in marks
    ]
    return {
        "name": item.file_name,
        "link": quote(item.image),
        "width": width,
        "height": height,
        "marks": drawn,
        "lowest": f"{min(scores):.2f}" if scores else "",
    }
