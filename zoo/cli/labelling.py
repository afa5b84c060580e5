"""What the commands that write data sets share: their options, and the run from sources to finished work."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from zoo.cli import options
from zoo.cli.arguments import find_inputs
from zoo.cli.terminal import print_error, printable, progress
from zoo.errors import ImageError, UsageError
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.detector import Detector
    from zoo.labelling.running import Intake, Runner
    from zoo.labelling.working import Annotator
    from zoo.labelling.workspace import Contents, Workspace

_SKIPPED = "skipped.txt"
_ADDRESS = re.compile(r"auto|local|\w+://\S+|\S+:\d+")

Out = Annotated[Path, typer.Option(help="The data set's folder.", metavar="DIR")]
Val = Annotated[
    float, typer.Option(help="Set this share aside for validation, such as 0.2.", metavar="SHARE")
]
Link = Annotated[bool, typer.Option("--link", help="Link to the images, and do not copy them.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Discard what an earlier run wrote, and start over.")]
Ray = Annotated[
    str | None, typer.Option(help="Use Ray: on this machine, or the cluster at ADDRESS.", metavar="[ADDRESS]")
]
Workers = Annotated[
    int | None, typer.Option(help="Ray's workers. By default, one for each GPU.", metavar="N", min=1)
]


class Command(TyperCommand):
    """Typer has no option whose value may be left out, as that of `--ray` may."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = zip(args, [*args[1:], ""], strict=False)
        filled = [
            "--ray=local" if one == "--ray" and not _ADDRESS.fullmatch(after) else one
            for one, after in following
        ]
        return super().parse_args(ctx, filled)


class Labelling:
    """A file that cannot be read is listed and skipped; the command then exits with 1."""

    def __init__(self, sources: Sequence[str], out: Path, names: Collection[str], intake: "Intake") -> None:
        """`names` are the files and subfolders that the command writes in `out`."""
        from zoo.labelling.running import outside
        from zoo.labelling.workspace import check_folder

        self._out, self._names, self._intake = out, names, intake
        self._skipped: list[str] = []
        check_folder(out, names)
        if not (inputs := find_inputs(sources, self._report)):
            raise typer.Exit(1)
        self._inputs = outside(inputs, out, names)

    @contextmanager
    def model(
        self,
        model: str | None,
        weights: Path | None,
        device: str,
        precision: str,
        runtime: str,
        *,
        has_text: bool,
        ray: str | None,
        workers: int | None,
    ) -> Iterator[tuple["Detector", "Runner"]]:
        """With Ray, the detector here only checks the request, and stays off the GPUs."""
        from zoo.labelling.running import model_identity, on_this_machine

        load = partial(options.load, needing=set(), has_text=has_text)
        if ray is None:
            if workers:
                raise UsageError("--workers counts Ray's workers, so it needs --ray.")
            detector = load(model, weights, device, precision, runtime)
            yield detector, on_this_machine(detector)
            return
        from zoo.labelling.cluster import connected
        from zoo.runtimes.choice import Choice

        Choice.of("cpu", runtime, precision)
        with connected(ray, workers, "cpu" if runtime == "openvino" else device) as cluster:
            here = ("float32", "torch") if cluster.gpus else (precision, runtime)
            detector = load(model, weights, "cpu", *here)
            there = "cuda" if cluster.gpus else "cpu"
            remote = partial(load, model or detector.name, weights, there, precision, runtime)
            yield detector, cluster.runner(remote, model_identity(detector))

    @contextmanager
    def run(
        self,
        detector: "Detector",
        runner: "Runner",
        annotator: "Annotator",
        identity: Mapping[str, Any],
        image_folder: Callable[[str], str],
        fresh: bool,
    ) -> Iterator[tuple["Workspace", "Contents"]]:
        """Label what is left to do. The block then writes the annotations.

        `identity` has all that decides the results beside the model, by the names that a user knows.
        """
        from zoo.data.records import some
        from zoo.labelling.running import fill, model_identity
        from zoo.labelling.workspace import Workspace

        annotator(detector, [], self._report)  # A request that the model refuses must not cost earlier work.
        run = {**model_identity(detector), **identity, **self._intake.identity()}
        with Workspace.open(self._out, run, self._names, fresh=fresh) as workspace, _resumable(fresh):
            fill(
                workspace,
                self._inputs,
                annotator,
                runner,
                intake=self._intake,
                image_folder=image_folder,
                on_error=self._report,
                progress=partial(progress, quiet_stdout=True),
            )
            contents = workspace.contents()
            if contents.gone:
                note(f"Images that were deleted from the set stay out of it: {some(contents.gone)}.")
            if not contents and self._skipped:
                raise typer.Exit(1)
            yield workspace, contents
            workspace.mark_published()
            if workspace.edited:
                note(f"Kept the changes that were made to {some(workspace.edited)}. The counts omit them.")
            if not self._skipped:
                workspace.remove(_SKIPPED)
                return
            workspace.write(_SKIPPED, sorted(self._skipped))
            note(f"Skipped {len(self._skipped):,} that could not be read, listed in {self._out / _SKIPPED}.")
            raise typer.Exit(1)

    def _report(self, error: ImageError) -> None:
        self._skipped.append(printable(error).encode(errors="backslashreplace").decode() + "\n")
        print_error(error)


@contextmanager
def _resumable(fresh: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(
            f"Stopped. Progress is saved, and the same command{' without --fresh' if fresh else ''} goes on."
        )
        raise
