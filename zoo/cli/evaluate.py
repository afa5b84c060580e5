"""`zoo eval`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import measuring, options
from zoo.errors import UsageError
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.detector import Detector
    from zoo.evaluate.evaluation import Evaluation


def evaluate(
    dataset: measuring.DatasetArgument,
    model: options.Model = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Score this file of COCO results, and run no model.", metavar="FILE")
    ] = None,
    metric: measuring.Metric = None,
    split: measuring.Split = None,
    images: measuring.Images = None,
    classes: measuring.Classes = None,
    limit: measuring.Limit = None,
    masks: measuring.Masks = False,
    threshold: measuring.Threshold = None,
    top: measuring.Top = None,
    coco: measuring.Coco = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False,
    details: Annotated[
        bool,
        typer.Option("--details", "--per-class", help="Add every class, or with --json also each subset."),
    ] = False,
    save: Annotated[
        Path | None,
        typer.Option(
            "--save-predictions", "--save", help="Write the predictions as COCO results.", metavar="FILE"
        ),
    ] = None,
    fit: Annotated[
        bool,
        typer.Option(
            "--fit", help="Map the scores to the chance of being right on this data, and save that."
        ),
    ] = False,
    fresh: measuring.Fresh = False,
    tile: options.Tile = None,
    tile_size: options.TileSize = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Measure a model, or saved predictions, on labelled images.

    zoo eval instances.json -m owlvit-b32
    """
    from zoo.cli.figures import describe, to_dict
    from zoo.evaluate.evaluation import evaluate_file, ready
    from zoo.evaluate.running import Protocol
    from zoo.evaluate.suite import read_suite
    from zoo.evaluate.wording import parse_wordings

    if predictions:
        running = {
            "--model": model,
            "--weights": weights,
            "--raw": raw,
            "--tile": tile or tile_size,
            "--class": classes,
            "--top": top,
            "--save": save,
            "--fit": fit,
        }
        if given := [name for name, value in running.items() if value]:
            raise UsageError(f"--predictions runs no model, so it does not go with {given[0]}.")
    if fit and weights:
        raise UsageError(
            "--fit saves under the model's name, where it would also apply to the model's own weights. "
            "Make a folder of these with `zoo convert`, and fit that."
        )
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
    if fit and (raw or protocol.tile or any(part.is_referring for part in suite.parts.values())):
        raise UsageError("--fit needs the default answer, without --raw or --tile, on a data set of classes.")
    if predictions:
        name, files = str(predictions), suite.prediction_files(predictions)
        results = {key: evaluate_file(files[key], part, protocol, limit) for key, part in suite.parts.items()}
    else:
        files = suite.prediction_files(save) if save else {}
        parts = ready(suite.parts, protocol, limit)
        _check_destinations(files)
        detector = options.load(model, weights, device, precision, runtime, set())
        name, results = detector.name, measuring.run_on(detector, parts, protocol)
    print(
        json.dumps(to_dict(suite, results, details))
        if as_json
        else describe(suite, name, results, protocol, details)
    )
    if suite.caveat:
        note(suite.caveat)
    if save:
        measuring.save_predictions(files, results)
    if fit:
        _fit(detector, results)
    if any(result.run.unreadable for result in results.values()):
        raise typer.Exit(1)


def _fit(detector: "Detector", results: Mapping[str, "Evaluation"]) -> None:
    from zoo.catalogue import Catalogue
    from zoo.evaluate import fitting
    from zoo.evaluate.scoring import Scores

    scores = [result.scores for result in results.values() if isinstance(result.scores, Scores)]
    calibration, threshold = fitting.fit(scores, detector.entry.calibration), fitting.threshold_for(scores)
    path, name = fitting.save(calibration, threshold, detector.entry, Catalogue())
    note(
        f"Saved the fit in {path}. With -m {name}, a score is now the chance of being right on such data, "
        f"and the threshold is {threshold:g}. To undo that, delete its `calibration` and `threshold` there."
    )


def _check_destinations(files: Mapping[str, Path]) -> None:
    for path in files.values():
        if path.suffix.lower() != ".json":
            raise UsageError(f"Predictions are saved as JSON, so {path} must end in .json.")
        if path.is_file():
            with path.open("rb") as file:
                if file.read(64).strip()[:1] not in (b"[", b""):
                    raise UsageError(f"Not saving to {path}: it holds something other than predictions.")
