"""`zoo predict`."""

from typing import Annotated, Any

import typer

from zoo.cli import options
from zoo.cli.arguments import split_arguments
from zoo.cli.results import Run
from zoo.errors import UsageError
from zoo.family import Ability
from zoo.notes import note
from zoo.query.reading import distinct, read_query_file


def predict(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE... [QUERY...]",
            help="Images, folders, videos or URLs, then what to look for: one query per argument.",
        ),
    ],
    query_file: options.QueryFile = None,
    caption: Annotated[
        str | None,
        typer.Option(help="Find the phrases of a sentence. Queries then name those phrases.", metavar="TEXT"),
    ] = None,
    threshold: options.Threshold = None,
    top: options.Top = None,
    masks: Annotated[bool, typer.Option("--masks", help="Give each detection a mask.")] = False,
    rivals: options.Rivals = None,
    tile: options.Tile = None,
    tile_size: options.TileSize = None,
    every: options.Every = 1,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Say how each query was read, and why a box was kept or dropped."),
    ] = False,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    save: options.Save = None,
    crops: Annotated[
        str | None,
        typer.Option(help="Save each box, or with --masks each cut-out, into a new folder.", metavar="DIR"),
    ] = None,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Find things in images and videos.

    zoo predict street.jpg "red car" bicycle --save found.jpg
    """
    sources, typed = split_arguments(arguments)
    queries = distinct(typed + (read_query_file(query_file) if query_file else []))
    if caption is not None and not caption.strip():
        raise UsageError("The caption is empty.")
    settings: dict[str, Any] = {"threshold": threshold, "top": top, "raw": raw, "masks": masks}
    settings |= {"rivals": rivals, "explain": explain, "tile": options.tiling(tile, tile_size)}
    run = Run(sources, save, crops=crops, every=every, as_json=as_json, as_csv=as_csv)
    needed = {Ability.CAPTIONS} if caption else set()
    detector = options.load(
        model, weights, device, precision, runtime, needed, has_text=bool(queries or caption)
    )
    if caption is None:
        results = detector.predict_many(run.images(), queries, on_error=run.report, **settings)
    else:
        results = detector.ground_many(
            run.images(), caption, phrases=queries, on_error=run.report, **settings
        )
    if detector.entry.assumes_presence:
        note(f"{detector.name} points at something even when the thing is absent.")
    run.show(results)
