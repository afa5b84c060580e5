"""`zoo pseudo`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import labelling, options
from zoo.cli.arguments import split_arguments
from zoo.cli.terminal import printable
from zoo.errors import UsageError
from zoo.notes import note
from zoo.query.reading import distinct, read_query_file

if TYPE_CHECKING:
    from zoo.labelling.workspace import Contents
    from zoo.pseudo.queries import Generator


class Attribute(StrEnum):
    COLOUR = "colour"
    MATERIAL = "material"
    NONE = "none"


def pseudo(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE... [NOUN...]",
            help="Folders, videos or images, then what to describe. By default, everyday things.",
        ),
    ],
    out: labelling.Out,
    noun_file: Annotated[
        Path | None,
        typer.Option("--nouns", "--queries", help="A file with one noun per line.", metavar="FILE"),
    ] = None,
    attribute: Annotated[
        Attribute, typer.Option(case_sensitive=False, help="What is said of things and clothes.")
    ] = Attribute.COLOUR,
    threshold: options.Threshold = None,
    objects: Annotated[int, typer.Option(help="The most to describe in an image.", metavar="N", min=1)] = 3,
    per_image: Annotated[int, typer.Option(help="The most queries for an image.", metavar="N", min=1)] = 6,
    seed: Annotated[int, typer.Option(help="Decides which queries are drawn.", metavar="N", min=0)] = 0,
    keep_ambiguous: Annotated[
        bool, typer.Option("--keep-ambiguous", help="Keep the queries that fit several objects.")
    ] = False,
    val: labelling.Val = 0,
    every: options.Every = 1,
    link: labelling.Link = False,
    fresh: labelling.Fresh = False,
    ray: labelling.Ray = None,
    workers: labelling.Workers = None,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: Annotated[bool, typer.Option("--raw", hidden=True)] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Write referring expressions for unlabelled images. The same command goes on where it stopped.

    zoo pseudo photos/ --out expressions
    """
    from zoo.labelling.running import Intake
    from zoo.labelling.sheet import SHEET, write_sheet
    from zoo.pseudo.looking import Looking
    from zoo.pseudo.queries import Generator
    from zoo.pseudo.writing import IMAGES, REFS, marks, write_refs

    if raw:
        raise UsageError("The zoo judges the attributes, which --raw would turn off. Leave it out.")
    sources, typed = split_arguments(arguments)
    nouns = distinct(typed + (read_query_file(noun_file) if noun_file else []))
    generator = Generator(objects=objects, queries=per_image, seed=seed, keep_ambiguous=keep_ambiguous)
    job = labelling.Labelling(sources, out, (IMAGES, REFS), Intake(every=every, val=val, link=link))
    loading = job.model(model, weights, device, precision, runtime, has_text=True, ray=ray, workers=workers)
    with loading as (detector, runner):
        looking = Looking.of(detector, nouns, attribute.value, threshold)
        running = job.run(detector, runner, looking, looking.identity(), lambda _: IMAGES, fresh)
        with running as (workspace, contents):
            write_refs(workspace, contents, generator, detector.name)
            write_sheet(workspace, contents, partial(marks, generator), detector.name)
            print(printable(f"{out}: {_summary(contents, generator)}, model-labelled by {detector.name}"))
            print(printable(f"Check the queries in {out / SHEET}"))


def _summary(contents: "Contents", generator: "Generator") -> str:
    queries = objects = images = 0
    for item in contents:
        drawn = generator(item.record)
        queries += len(drawn)
        objects += len({query.target for query in drawn})
        images += bool(drawn)
    if not queries:
        note("No object could be described. Try other nouns, or a lower --threshold.")
    return f"{queries:,} queries for {objects:,} objects in {images:,} of {len(contents):,} images"
