"""`zoo predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import zoo
from zoo.cli import options
from zoo.cli.arguments import find_inputs, split_arguments
from zoo.cli.terminal import print_error, printable, progress, table
from zoo.errors import ZooError
from zoo.notes import note
from zoo.query.reading import distinct, read_query_file

if TYPE_CHECKING:
    from zoo.detections import Detections


def predict(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE... [QUERY...]",
            help="Images, folders or URLs, then what to look for: one query per argument.",
        ),
    ],
    query_file: Annotated[
        Path | None, typer.Option("--queries", help="A UTF-8 file with one query per line.", metavar="FILE")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The lowest score to report. Each model has its own.", metavar="T")
    ] = None,
    top: Annotated[int | None, typer.Option(help="Keep the best K of each image.", metavar="K")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each image.")] = False,
    save: Annotated[
        str | None, typer.Option(help="Draw the boxes, to an image file or into a folder.", metavar="PATH")
    ] = None,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Find things in images.

    zoo predict street.jpg "red car" bicycle --save found.jpg
    """
    from zoo.cli.saving import destinations

    failures: list[ZooError] = []

    def report(error: ZooError) -> None:
        failures.append(error)
        print_error(error)

    sources, typed = split_arguments(arguments)
    queries = distinct(typed + (read_query_file(query_file) if query_file else []))
    inputs = find_inputs(sources, report)
    if not inputs:
        raise typer.Exit(1)
    pictures = destinations(inputs, save) if save is not None else {}
    detector = zoo.load(model, weights=weights, device=device, precision=precision, runtime=runtime)
    if detector.entry.family.assumes_presence:
        note(f"{detector.name} points at something even when the thing is absent.")

    with progress(len(inputs)) as advance:
        names = [item.name for item in inputs]
        for found in detector.predict_many(
            names, queries, threshold=threshold, top=top, raw=raw, on_error=report
        ):
            print(found.to_json() if as_json else _describe(found), flush=True)
            if pictures:
                try:
                    found.save(pictures[str(found.image)])
                except ZooError as error:
                    report(error)
            advance()
    if failures:
        raise typer.Exit(1)


def _describe(found: "Detections") -> str:
    count = f"{len(found)} found" if found else "nothing found"
    heading = printable(f"{found.image} ({found.width} x {found.height}): {count} by {found.model}")
    if not found:
        return heading
    rows = [[label, f"{score:.2f}", *(round(side) for side in box)] for label, score, box in found]
    columns = ["label", "score", "x0", "y0", "x1", "y1"]
    return f"{heading}\n{table([columns, *rows], right=range(1, 6), indent='  ')}"
