"""`zoo label`."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli import labelling, options
from zoo.cli.arguments import split_arguments
from zoo.cli.terminal import printable, table
from zoo.notes import note
from zoo.query.reading import distinct, read_query_file

if TYPE_CHECKING:
    from zoo.labelling.workspace import Contents

_MOST_ROWS = 30


class Format(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"


def label(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE... [QUERY...]",
            help="Folders, videos or images, then what to label: one query per argument.",
        ),
    ],
    out: labelling.Out,
    kind: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="Of the annotations.")
    ] = Format.COCO,
    query_file: options.QueryFile = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", help="One class for several phrases: vehicle=car,truck.", metavar="NAME=PHRASE[,...]"
        ),
    ] = None,
    threshold: options.Threshold = None,
    top: options.Top = None,
    masks: Annotated[bool, typer.Option("--masks", help="Give each object a mask.")] = False,
    rivals: options.Rivals = None,
    tile: options.Tile = None,
    tile_size: options.TileSize = None,
    val: labelling.Val = 0,
    every: options.Every = 1,
    link: labelling.Link = False,
    fresh: labelling.Fresh = False,
    ray: labelling.Ray = None,
    workers: labelling.Workers = None,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Label images by words, as a data set. The same command goes on where it stopped.

    zoo label photos/ person "red car" --out dataset --format yolo --val 0.2
    """
    from zoo.evaluate.wording import parse_wordings
    from zoo.labelling.boxes import Boxes, class_of_each, marks
    from zoo.labelling.layouts import LAYOUTS
    from zoo.labelling.running import Intake
    from zoo.labelling.sheet import SHEET, write_sheet
    from zoo.request import default_threshold

    sources, typed = split_arguments(arguments)
    queries = distinct(typed + (read_query_file(query_file) if query_file else []))
    class_of = class_of_each(queries, parse_wordings(classes or ()))
    settings: dict[str, Any] = {"threshold": threshold, "top": top, "masks": masks, "raw": raw}
    settings |= {"rivals": rivals, "tile": options.tiling(tile, tile_size)}
    job = labelling.Labelling(sources, out, LAYOUTS[kind].names, Intake(every=every, val=val, link=link))
    with job.model(
        model, weights, device, precision, runtime, has_text=bool(class_of), ray=ray, workers=workers
    ) as (detector, runner):
        if threshold is None:
            settings["threshold"] = default_threshold(detector.entry, raw)
        boxes = Boxes(class_of or class_of_each(detector.classes, {}), settings)
        layout = LAYOUTS[kind](
            classes=boxes.classes, model=detector.name, has_splits=bool(val), has_masks=masks
        )
        if detector.entry.assumes_presence:
            note(f"{detector.name} points at something even when the thing is absent.")
        identity = boxes.identity() | {"--format": kind.value}
        with job.run(detector, runner, boxes, identity, layout.image_folder, fresh) as (workspace, contents):
            layout.write(workspace, contents)
            write_sheet(workspace, contents, marks, detector.name, boxes.classes)
            print(_summary(contents, boxes.classes, out, detector.name))
            print(printable(f"Check the labels in {out / SHEET}"))


def _summary(contents: "Contents", classes: Sequence[str], out: Path, model: str) -> str:
    objects, images, splits, empty = Counter[str](), Counter[str](), Counter[str](), 0
    for item in contents:
        labels = [one["label"] for one in item.record["detections"]]
        objects.update(labels)
        images.update(set(labels))
        splits[item.split] += 1
        empty += not labels
    parts = [f"{splits[name]:,} {name}" for name in ("train", "val") if not splits[""]]
    parts.append(f"{empty:,} with nothing found")
    rows = [
        [name, f"{objects[name]:,}", f"{images[name]:,}"]
        for name in sorted(classes, key=lambda n: -objects[n])
    ]
    count = f"{len(contents):,} image{'s' * (len(contents) != 1)}"
    lines = [
        printable(f"{out}: {count} ({', '.join(parts)}), model-labelled by {model}"),
        table([["class", "objects", "images"], *rows[:_MOST_ROWS]], right=(1, 2), indent="  "),
    ]
    if len(rows) > _MOST_ROWS:
        lines.append(f"  and {len(rows) - _MOST_ROWS:,} more classes")
    return "\n".join(lines)
