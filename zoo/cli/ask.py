"""`zoo ask`."""

from typing import Annotated

import typer

from zoo.cli import options
from zoo.cli.results import Run
from zoo.family import Ability
from zoo.query.reading import distinct


def ask(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An image, folder or URL.")],
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    threshold: options.Threshold = None,
    top: options.Top = None,
    every: options.Every = 1,
    as_json: options.Json = False,
    save: options.Save = None,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Answer a question about an image, and box what it refers to.

    zoo ask table.jpg "What is lying on the saucer?"
    """
    distinct(question)  # Refuses an empty one before a model is downloaded.
    run = Run([image], save, every=every, as_json=as_json)
    detector = options.load(model, weights, device, precision, runtime, {Ability.QUESTIONS})
    results = detector.ask_many(
        run.images(), question, threshold=threshold, top=top, raw=raw, on_error=run.report
    )
    run.show(results)
