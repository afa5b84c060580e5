"""The commands, and how their errors reach the terminal."""

import logging
import sys
import warnings
from typing import Annotated

import typer

import zoo
from zoo.cli import (
    ask,
    compare,
    convert,
    demo,
    doctor,
    evaluate,
    label,
    labelling,
    models,
    predict,
    pseudo,
    segment,
    train,
)
from zoo.cli.terminal import NoteHandler, print_error
from zoo.errors import UsageError, ZooError, brief
from zoo.notes import logger

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(predict.predict)
app.command()(segment.segment)
app.command()(ask.ask)
app.command(cls=labelling.Command)(label.label)
app.command(cls=labelling.Command)(pseudo.pseudo)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(compare.compare)
app.command()(demo.demo)
app.command("list")(models.list_models)
app.command()(models.info)
app.command()(models.pull)
app.command()(convert.convert)
app.command()(doctor.doctor)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"zoo {zoo.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find things in pictures by describing them: zoo predict photo.jpg "red car"."""


def main() -> None:
    if not sys.warnoptions:  # Libraries' warnings are for programmers, who can ask for them with -W.
        warnings.simplefilter("ignore")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger.handlers = [NoteHandler()]
    logger.propagate = False
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        app(prog_name="zoo")
    except ZooError as error:
        print_error(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:  # Such as a full disk under stdout.
        print_error(f"{error.filename or 'Input or output failed'}: {brief(error)}.")
        sys.exit(1)
