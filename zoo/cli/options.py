"""The options of every command that runs a model."""

from pathlib import Path
from typing import Annotated

import typer

from zoo.errors import ZooError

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
Raw = Annotated[bool, typer.Option("--raw", help="Follow the authors' evaluation protocol and nothing else.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.", metavar="NAME")]
Precision = Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.", metavar="NAME")]
Runtime = Annotated[str, typer.Option(help="auto, torch or openvino.", metavar="NAME")]
