"""The options of every command that runs a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.errors import ZooError
from zoo.family import Ability

if TYPE_CHECKING:
    from zoo.detector import Detector

MODEL_HELP = "A name from `zoo list`, a Hub repo id or a model folder."


def complete_model(incomplete: str) -> list[str]:
    from zoo.catalogue import Catalogue

    try:
        return [name for name in Catalogue().entries if name.startswith(incomplete)]
    except ZooError:
        return []


ModelArgument = Annotated[
    str, typer.Argument(help=MODEL_HELP, metavar="MODEL", autocompletion=complete_model)
]
Model = Annotated[
    str | None, typer.Option("--model", "-m", help=MODEL_HELP, metavar="MODEL", autocompletion=complete_model)
]
Weights = Annotated[
    Path | None, typer.Option(help="The model's checkpoint, from disk: a file or folder.", metavar="PATH")
]
Threshold = Annotated[
    float | None, typer.Option(help="The lowest score to report. Each model has its own.", metavar="T")
]
Top = Annotated[int | None, typer.Option(help="Keep the best K of each image.", metavar="K")]
Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each image.")]
Save = Annotated[
    str | None, typer.Option(help="Draw the result, to an image file or into a folder.", metavar="PATH")
]
Raw = Annotated[bool, typer.Option("--raw", help="Follow the authors' evaluation protocol and nothing else.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.", metavar="NAME")]
Precision = Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.", metavar="NAME")]
Runtime = Annotated[str, typer.Option(help="auto, torch or openvino.", metavar="NAME")]


def load(
    model: str | None, weights: Path | None, device: str, precision: str, runtime: str, needing: set[Ability]
) -> "Detector":
    from zoo.catalogue import Catalogue
    from zoo.loading import load_checkpoint
    from zoo.resolving import resolve
    from zoo.runtimes.choice import Choice

    choice = Choice.of(device, runtime, precision)
    return load_checkpoint(resolve(Catalogue(), model, weights, needing), choice)
