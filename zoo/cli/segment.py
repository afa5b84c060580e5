"""`zoo segment`."""

from typing import Annotated

import typer

from zoo.cli import options
from zoo.cli.arguments import split_arguments
from zoo.cli.results import Run
from zoo.family import Ability, Mode
from zoo.query.reading import distinct, read_query_file


def segment(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE LABEL...", help="Images, folders or URLs, then the things: one label per argument."
        ),
    ],
    stuff: Annotated[
        list[str] | None,
        typer.Option(help="A label for what cannot be counted, such as sky. Repeat it.", metavar="LABEL"),
    ] = None,
    mode: Annotated[
        Mode | None, typer.Option(help="By default panoptic if there is --stuff, or else instance.")
    ] = None,
    query_file: options.QueryFile = None,
    threshold: options.Threshold = None,
    top: options.Top = None,
    tile: options.Tile = None,
    tile_size: options.TileSize = None,
    every: options.Every = 1,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    save: options.Save = None,
    label_map: Annotated[
        str | None,
        typer.Option("--map", help="Write the label map and legend, to a .png or a folder.", metavar="PATH"),
    ] = None,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Give pixels their labels: each instance, each class, or both.

    zoo segment street.jpg car person --stuff road --stuff sky --save found.jpg
    """
    from zoo.request import segment_labels

    sources, typed = split_arguments(arguments)
    things = distinct(typed + (read_query_file(query_file) if query_file else []))
    labels, _, mode = segment_labels(things, stuff, mode)
    tiling = options.tiling(tile, tile_size)
    run = Run(sources, save, label_map, every=every, as_json=as_json, as_csv=as_csv)
    needed = set() if mode is Mode.INSTANCE else {Ability.SEGMENTATION}
    detector = options.load(model, weights, device, precision, runtime, needed, has_text=bool(labels))
    results = detector.segment_many(
        run.images(),
        things,
        stuff=stuff,
        mode=mode,
        threshold=threshold,
        top=top,
        raw=raw,
        tile=tiling,
        on_error=run.report,
    )
    run.show(results)
