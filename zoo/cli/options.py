"""The options of every command that runs a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.errors import UsageError, ZooError
from zoo.family import Ability

if TYPE_CHECKING:
    from zoo.catalogue import Entry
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
QueryFile = Annotated[
    Path | None, typer.Option("--queries", help="A UTF-8 file with one query per line.", metavar="FILE")
]
Threshold = Annotated[
    float | None, typer.Option(help="The lowest score to report. Each model has its own.", metavar="T")
]
Top = Annotated[int | None, typer.Option(help="Keep the best K of each image.", metavar="K")]
Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each image.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, with one row for each detection.")]
Rivals = Annotated[
    list[str] | None, typer.Option("--not", help="Drop a box that this fits better.", metavar="PHRASE")
]
Every = Annotated[int, typer.Option(help="Take every Nth frame of a video.", metavar="N", min=1)]
Tile = Annotated[
    bool | None,
    typer.Option(
        "--tile/--no-tile", help="Also look in tiles, for small objects. By default, only in strips."
    ),
]
TileSize = Annotated[int | None, typer.Option(help="Use tiles of this many pixels a side.", metavar="PIXELS")]
Save = Annotated[
    str | None,
    typer.Option(help="Draw the result, to an image or video file, or into a folder.", metavar="PATH"),
]
Raw = Annotated[bool, typer.Option("--raw", help="Follow the authors' evaluation protocol and nothing else.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.", metavar="NAME")]
Precision = Annotated[str, typer.Option(help="auto, float32, bfloat16, float16 or int8.", metavar="NAME")]
Runtime = Annotated[str, typer.Option(help="auto, torch or openvino.", metavar="NAME")]


def tiling(tile: bool | None, size: int | None) -> bool | int | None:
    if size is not None and tile is False:
        raise UsageError("--tile-size does not go with --no-tile.")
    return tile if size is None else size


def load(
    model: str | None,
    weights: Path | None,
    device: str,
    precision: str,
    runtime: str,
    needing: set[Ability],
    *,
    has_text: bool = True,
) -> "Detector":
    """A model that finds things. One that cannot do so with what was typed is not downloaded."""
    from zoo.loading import load_for
    from zoo.query.plan import require_fixed_classes
    from zoo.request import require_vocabulary
    from zoo.runtimes.choice import Choice

    def check(entry: "Entry") -> None:
        require_vocabulary(entry)
        if not has_text:
            require_fixed_classes(entry)

    return load_for(model, weights, Choice.of(device, runtime, precision), needing, check)
