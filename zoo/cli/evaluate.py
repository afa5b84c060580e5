"""`zoo eval`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import options
from zoo.cli.terminal import print_error, progress
from zoo.errors import UsageError
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.data import Dataset
    from zoo.detector import Detector
    from zoo.evaluate.evaluation import Evaluation
    from zoo.evaluate.ovdeval import Suite
    from zoo.evaluate.running import Protocol

DatasetArgument = Annotated[
    str, typer.Argument(metavar="DATASET", help="An annotation file, its folder, or omlab/OVDEval.")
]
Split = Annotated[
    str | None, typer.Option(help="The split or subset. By default val, if there is one.", metavar="NAME")
]
Images = Annotated[
    Path | None, typer.Option(help="The images' folder, if it is in no usual place.", metavar="DIR")
]
Metric = Annotated[
    str | None,
    typer.Option(help="coco, lvis, nms-ap or referring. By default the data set's own.", metavar="NAME"),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class", help='Ask for a class in other words: RBC="red blood cell".', metavar="NAME=PHRASE[,...]"
    ),
]
Limit = Annotated[int | None, typer.Option(help="Use only the first N images.", metavar="N", min=1)]
Masks = Annotated[bool, typer.Option("--masks", help="Measure masks and not boxes.")]
Threshold = Annotated[
    float | None, typer.Option(help="For precision, recall and F1. Each model has its own.", metavar="T")
]
Top = Annotated[
    int | None, typer.Option(help="Keep the best K of each image, not 100 (LVIS: 300).", metavar="K", min=1)
]
Coco = Annotated[
    Path | None, typer.Option(help="COCO's val2017, as OVDEval's ninth subset.", metavar="DATASET")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Do not reuse the saved results of an earlier run.")]


def evaluate(
    dataset: DatasetArgument,
    model: options.Model = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Score this file of COCO results, and run no model.", metavar="FILE")
    ] = None,
    metric: Metric = None,
    split: Split = None,
    images: Images = None,
    classes: Classes = None,
    limit: Limit = None,
    masks: Masks = False,
    threshold: Threshold = None,
    top: Top = None,
    coco: Coco = None,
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
    fresh: Fresh = False,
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
    suite, protocol = prepare(
        dataset,
        split,
        images,
        coco,
        metric,
        classes,
        masks,
        threshold,
        top,
        raw,
        fresh,
        options.tiling(tile, tile_size),
    )
    if fit and (raw or protocol.tile or any(part.is_referring for part in suite.parts.values())):
        raise UsageError("--fit needs the default answer, without --raw or --tile, on a data set of classes.")
    if predictions:
        name, files = str(predictions), files_for(suite, predictions)
        results = {key: evaluate_file(files[key], part, protocol, limit) for key, part in suite.parts.items()}
    else:
        files = files_for(suite, save) if save else {}
        parts = ready(suite.parts, protocol, limit)
        _check_destinations(files)
        detector = options.load(model, weights, device, precision, runtime, set())
        name, results = detector.name, run_on(detector, parts, protocol)
    print(
        json.dumps(to_dict(suite, results, details))
        if as_json
        else describe(suite, name, results, protocol, details)
    )
    if save:
        save_predictions(files, results)
    if fit:
        _fit(detector, results)
    if any(result.run.unreadable for result in results.values()):
        raise typer.Exit(1)


def prepare(
    dataset: str,
    split: str | None,
    images: Path | None,
    coco: Path | None,
    metric: str | None,
    classes: list[str] | None,
    masks: bool,
    threshold: float | None,
    top: int | None,
    raw: bool,
    fresh: bool,
    tile: bool | int | None,
) -> tuple["Suite", "Protocol"]:
    from zoo.evaluate.ovdeval import read_suite
    from zoo.evaluate.running import Protocol
    from zoo.evaluate.wording import parse_wordings

    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"The threshold is {threshold!r}, and must be from 0 to 1.")
    wordings = parse_wordings(classes or ())
    protocol = Protocol(
        metric=metric,
        raw=raw,
        masks=masks,
        threshold=threshold,
        top=top,
        wordings=wordings,
        fresh=fresh,
        tile=tile,
    )
    suite = read_suite(dataset, split, images, coco)
    return suite, replace(protocol, metric="nms-ap") if suite.is_benchmark and not metric else protocol


def run_on(
    detector: "Detector", parts: Mapping[str, "Dataset"], protocol: "Protocol"
) -> dict[str, "Evaluation"]:
    from zoo.evaluate import evaluation

    results = {}
    for name, part in parts.items():
        title = detector.name if len(parts) == 1 else f"{detector.name} on {name}"
        results[name] = evaluation.evaluate(
            detector, part, protocol, partial(progress, title=title, quiet_stdout=True)
        )
        run = results[name].run
        for error in run.unreadable:
            print_error(f"{error} Its objects count as missed.")
        if run.refused:
            count, reason = f"{len(run.refused):,} of {run.queries:,}", next(iter(run.refused.values()))
            note(f"{title} refused {count} queries, which count as misses. The first: {reason}")
    return results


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


def files_for(suite: "Suite", path: Path) -> dict[str, Path]:
    """A benchmark's predictions are a folder, with a file for each subset."""
    if suite.is_benchmark and (path.is_file() or path.suffix.lower() == ".json"):
        raise UsageError(
            f"{suite.name} has subsets, so its predictions are a folder with a file for each, not {path}. "
            f"--split chooses one of {', '.join(suite.parts)}."
        )
    return {
        name: path / f"{name}.json" if suite.is_benchmark or path.is_dir() else path for name in suite.parts
    }


def save_predictions(files: Mapping[str, Path], results: Mapping[str, "Evaluation"]) -> None:
    from zoo.evaluate.results import write_results

    for name, result in results.items():
        write_results(files[name], result.dataset, result.run.found)


def _check_destinations(files: Mapping[str, Path]) -> None:
    for path in files.values():
        if path.suffix.lower() != ".json":
            raise UsageError(f"Predictions are saved as JSON, so {path} must end in .json.")
        if path.is_file():
            with path.open("rb") as file:
                if file.read(64).strip()[:1] not in (b"[", b""):
                    raise UsageError(f"Not saving to {path}: it holds something other than predictions.")
