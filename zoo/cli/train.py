"""`zoo train`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import options
from zoo.cli.terminal import fields, table
from zoo.errors import UsageError
from zoo.notes import note

_MOST_CLASSES_SHOWN = 40


def train(
    model: options.ModelArgument,
    dataset: Annotated[Path, typer.Argument(help="An annotation file or its folder.", metavar="DATASET")],
    out: Annotated[Path, typer.Option(help="The model folder to write.", metavar="DIR")],
    split: Annotated[
        str | None, typer.Option(help="The split to train on. By default `train`, or all.", metavar="NAME")
    ] = None,
    images: Annotated[Path | None, typer.Option(help="Where the images are.", metavar="DIR")] = None,
    val: Annotated[
        Path | None, typer.Option(help="Another data set to validate on.", metavar="DATASET")
    ] = None,
    val_split: Annotated[
        str | None,
        typer.Option(help="The split to validate on. By default `val`, or a tenth held out.", metavar="NAME"),
    ] = None,
    weights: options.Weights = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="Start a catalogue model from its published weights.")
    ] = False,
    epochs: Annotated[int | None, typer.Option(help="Rounds through the data.", metavar="N")] = None,
    steps: Annotated[
        int | None, typer.Option(help="The run's length, in place of epochs.", metavar="N")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="Over all processes.", metavar="N")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="At its highest.", metavar="RATE")] = None,
    seed: Annotated[int | None, typer.Option(help="0 by default.", metavar="N")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", help="Any other setting of the recipe, such as loss=focal.", metavar="NAME=VALUE"
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run in --out.")] = False,
    device: options.Device = "auto",
    precision: Annotated[
        str, typer.Option(help="auto, float32, bfloat16 or float16.", metavar="NAME")
    ] = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print the run's record as JSON.")] = False,
) -> None:
    """Train a model on your own data. If it is stopped, the same command goes on from there."""
    settings: dict[str, Any] = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set takes NAME=VALUE, and got {assignment!r}.")
        settings[name.strip()] = value
    named = {
        "epochs": epochs,
        "steps": steps,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "seed": seed,
    }
    settings |= {name: number for name, number in named.items() if number is not None}

    import zoo.train

    try:
        record = zoo.train.train(
            model,
            dataset,
            out,
            split=split,
            images=images,
            val=val,
            val_split=val_split,
            weights=weights,
            fine_tune=fine_tune,
            settings=settings,
            device=device,
            precision=precision,
            overwrite=overwrite,
        )
    except KeyboardInterrupt:
        without = " without --overwrite" if overwrite else ""
        note(f"Stopped. The same command{without} goes on from the last checkpoint.")
        raise
    if record:
        print(json.dumps(record) if as_json else _report(record, out))


def _report(record: Mapping[str, Any], out: Path) -> str:
    parts = []
    if "classes" in record:
        classes = sorted(record["classes"].items(), key=lambda item: item[1].get("AP", 2))
        if len(classes) > _MOST_CLASSES_SHOWN:
            note(f"The {_MOST_CLASSES_SHOWN} weakest classes are shown. training.json has them all.")
        columns = ("group", "training_images", "objects", "AP", "AP50", "precision", "recall")
        parts.append(_table("class", dict(classes[:_MOST_CLASSES_SHOWN]), columns))
        parts.append(_table("group", record["groups"], ("classes", "AP", "AP50")))
    figures = {**record["figures"], "threshold": record.get("threshold"), "model": out}
    return "\n\n".join([*parts, fields([(name, _cell(value)) for name, value in figures.items()])])


def _table(kind: str, rows: Mapping[str, Mapping[str, Any]], columns: tuple[str, ...]) -> str:
    header = [kind, *(column.replace("_", " ") for column in columns)]
    body = [[name, *(_cell(row.get(column, "")) for column in columns)] for name, row in rows.items()]
    return table([header, *body], right=range(1, len(header)))


def _cell(value: object) -> object:
    return f"{value:.3f}" if isinstance(value, float) else value
