"""`zoo convert`."""

from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import options
from zoo.errors import UsageError


def convert(
    model: options.ModelArgument,
    out: Annotated[Path, typer.Option(help="The model folder to write.", metavar="DIR")],
    weights: options.Weights = None,
    push: Annotated[bool, typer.Option("--push", help="Publish the folder on the Hub.")] = False,
    repo: Annotated[
        str | None,
        typer.Option(
            help="Where to. By default the model's name, under `mirror` or your account.", metavar="ID"
        ),
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Make a new repo private.")] = False,
) -> None:
    """Write a model as a self-contained folder with safetensors, which -m takes."""
    from zoo import hub
    from zoo.catalogue import Catalogue
    from zoo.resolving import resolve

    if (repo or private) and not push:
        raise UsageError("--repo and --private are for --push.")
    catalogue = Catalogue()
    if push and not repo and model not in catalogue.entries:
        raise UsageError(f"{model} is not a catalogue name, so say where to publish it with --repo.")
    # A mirror is filled from the authors' files, so it cannot be their source here.
    checkpoint = resolve(Catalogue(mirrored=False), model, weights)

    from zoo.exporting import export, exported_files

    export(checkpoint, out)
    print(out)
    if push:
        repo = repo or (f"{catalogue.mirror}/{model}" if catalogue.mirror else model)
        print(hub.upload(out, exported_files(checkpoint, out), repo, private=private))
