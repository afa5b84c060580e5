"""What `zoo eval` and `zoo compare` share: their options, and running a model on the data."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli.terminal import print_error, progress
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.data import Dataset
    from zoo.detector import Detector
    from zoo.evaluate.evaluation import Evaluation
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


def run_on(
    detector: "Detector", parts: Mapping[str, "Dataset"], protocol: "Protocol"
) -> dict[str, "Evaluation"]:
    from zoo.evaluate.evaluation import evaluate

    results = {}
    for name, part in parts.items():
        title = detector.name if len(parts) == 1 else f"{detector.name} on {name}"
        results[name] = evaluate(detector, part, protocol, partial(progress, title=title, quiet_stdout=True))
        run = results[name].run
        for error in run.unreadable:
            print_error(f"{error} Its objects count as missed.")
        if run.refused:
            count, reason = f"{len(run.refused):,} of {run.queries:,}", next(iter(run.refused.values()))
            note(f"{title} refused {count} queries, which count as misses. The first: {reason}")
    return results


def save_predictions(files: Mapping[str, Path], results: Mapping[str, "Evaluation"]) -> None:
    from zoo.evaluate.results import write_results

    for name, result in results.items():
        write_results(files[name], result.dataset, result.run.found)
