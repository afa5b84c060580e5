"""`zoo compare`."""

import gc
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import measuring, options
from zoo.cli.terminal import printable
from zoo.errors import UsageError, ZooError, brief
from zoo.files import write_text
from zoo.notes import note


def compare(
    dataset: measuring.DatasetArgument,
    models: Annotated[
        list[str],
        typer.Option(
            "--model",
            "-m",
            help="Once for each model.",
            metavar="MODEL",
            autocompletion=options.complete_model,
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for report.html and the predictions.", metavar="DIR")],
    metric: measuring.Metric = None,
    split: measuring.Split = None,
    images: measuring.Images = None,
    classes: measuring.Classes = None,
    limit: measuring.Limit = None,
    masks: measuring.Masks = False,
    threshold: measuring.Threshold = None,
    top: measuring.Top = None,
    coco: measuring.Coco = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each model.")] = False,
    fresh: measuring.Fresh = False,
    weights: Annotated[
        list[str] | None, typer.Option(help="A model's checkpoint, from disk.", metavar="[MODEL=]PATH")
    ] = None,
    tile: options.Tile = None,
    tile_size: options.TileSize = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Measure several models on labelled images, and write one HTML report.

    zoo compare instances.json -m owlvit-b32 -m owlv2-b16 --out comparison
    """
    from zoo.cli.figures import figure_table
    from zoo.evaluate.evaluation import ready
    from zoo.evaluate.report import Contender, render, verdict
    from zoo.evaluate.running import Protocol
    from zoo.evaluate.suite import read_suite
    from zoo.evaluate.wording import parse_wordings

    entrants = _entrants(models, weights or ())
    protocol = Protocol(
        metric=metric,
        raw=raw,
        masks=masks,
        tile=options.tiling(tile, tile_size),
        threshold=threshold,
        top=top,
        wordings=parse_wordings(classes or ()),
        fresh=fresh,
    )
    suite = read_suite(dataset, split=split, images=images, coco=coco)
    protocol = suite.with_own_metric(protocol)
    parts = ready(suite.parts, protocol, limit)
    _check_models(models, all(part.is_referring for part in parts.values()))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ZooError(f"Cannot make the folder {out}: {brief(error)}.") from error

    contenders = []
    for position, (name, (model, path)) in enumerate(entrants.items(), 1):
        detector = options.load(model, path, device, precision, runtime, set())
        results = measuring.run_on(detector, parts, protocol)
        setup = f"{detector.device}, {detector.runtime}, {detector.precision}"
        contenders.append(Contender(name, setup, None if path else detector.entry.accuracy, results))
        stem = f"{position}-" + re.sub(r"[^\w-]+", "_", name).strip("_")[-60:]
        place = out / "predictions" / (stem if suite.is_benchmark else f"{stem}.json")
        measuring.save_predictions(suite.prediction_files(place), results)
        del detector  # One model in memory at a time.
        gc.collect()

    write_text(out / "report.html", render(suite, contenders, protocol))
    write_text(out / "figures.json", json.dumps([one.to_dict() for one in contenders], indent=1))
    if as_json:
        print("\n".join(json.dumps(one.to_dict()) for one in contenders))
    else:
        rows = {
            one.name: one.summary | {"s/image": one.seconds, "refused": len(one.refused)}
            for one in contenders
        }
        print(figure_table("model", rows), printable(verdict(contenders)), sep="\n\n")
    if suite.caveat:
        note(suite.caveat)
    note(f"The report is {out / 'report.html'}")
    if any(part.run.unreadable for one in contenders for part in one.parts.values()):
        raise typer.Exit(1)


def _entrants(models: Sequence[str], weights: Sequence[str]) -> dict[str, tuple[str, Path | None]]:
    """By the name that the report gives each. One model may take part with several checkpoints."""
    named = {
        model: path for model, _, path in (one.partition("=") for one in weights) if path and model in models
    }
    if len(named) == len(weights):
        paths = [named.get(model) for model in models]
    elif len(weights) == len(models) and not named:
        paths = list(weights)
    else:
        raise UsageError(
            "Say which model the weights are for, as --weights MODEL=PATH, or give one for each model."
        )
    entrants = {}
    for model, path in zip(models, paths, strict=True):
        name = f"{model} ({path})" if path and models.count(model) > 1 else model
        entrants[name] = model, Path(path).expanduser() if path else None
    if missing := [file for _, file in entrants.values() if file and not file.exists()]:
        raise ZooError(f"Cannot read {missing[0]}: no such file or folder.")
    return entrants


def _check_models(models: Sequence[str], referring: bool) -> None:
    """A slip in the last name must not come to light only after the others have run."""
    from zoo.catalogue import Catalogue
    from zoo.evaluate.running import require_confidence
    from zoo.request import require_vocabulary
    from zoo.resolving import find_entry

    catalogue = Catalogue()
    for entry in (find_entry(catalogue, model) for model in models):
        require_vocabulary(entry)
        if not referring:
            require_confidence(entry)
