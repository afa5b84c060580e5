"""Labelling whatever is not yet labelled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.cache import file_digest
from zoo.data.records import some
from zoo.errors import ImageError, UsageError
from zoo.folders import LABEL_RUN, Input, is_url
from zoo.labelling.planning import Backlog, Task
from zoo.labelling.working import Annotator, Outcome, Work
from zoo.labelling.workspace import Workspace
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.detector import Detector

Runner = Callable[[Work, Iterable[Task]], Iterator[Outcome]]
Progress = Callable[[int | None, int], AbstractContextManager[Callable[[], None]]]


@dataclass(frozen=True, kw_only=True)
class Intake:
    """How sources become the images of a data set."""

    every: int = 1
    """Of a video's frames, every Nth is taken."""
    val: float = 0
    """The share that goes to validation."""
    link: bool = False
    """Link to the images that need no conversion, in place of copying them."""

    def __post_init__(self) -> None:
        if not 0 <= self.val < 1:
            raise UsageError(f"--val is {self.val}, and must be a share below 1, such as 0.2.")

    def identity(self) -> dict[str, Any]:
        return {"--every": self.every, "--val": float(self.val)}


def model_identity(detector: "Detector") -> dict[str, Any]:
    """Not the device or the libraries' versions: a data set may grow for months, and on several machines."""
    weights = file_digest(detector.checkpoint.weights)[:16]
    return {"model": f"{detector.entry.family.name} with the weights {weights}"}


def on_this_machine(detector: "Detector") -> Runner:
    return lambda work, tasks: work.run(detector, tasks)


def outside(inputs: Sequence[Input], out: Path, names: Iterable[str]) -> list[Input]:
    """An output folder within a source must not feed one run's images to the next."""
    if not (out / LABEL_RUN).is_dir():
        return list(inputs)
    own = [(out / name).resolve() for name in names]
    verdicts: dict[Path, bool] = {}

    def is_own(item: Input) -> bool:
        if (parent := Path(item.name).parent) not in verdicts:
            verdicts[parent] = any(map(parent.resolve().is_relative_to, own))
        return verdicts[parent]

    if not (kept := [item for item in inputs if is_url(item.name) or not is_own(item)]):
        raise UsageError(f"The images are those of the data set in {out} itself. Name another --out.")
    return kept


def fill(
    workspace: Workspace,
    inputs: Sequence[Input],
    annotator: Annotator,
    runner: Runner,
    *,
    intake: Intake,
    image_folder: Callable[[str], str],
    on_error: Callable[[ImageError], None],
    progress: Progress,
) -> None:
    """`image_folder` says where in the workspace the images of a split go."""
    backlog = Backlog(workspace, inputs, image_folder, intake.every, intake.val, on_error)
    if backlog.done:
        note(f"Going on from an earlier run: {backlog.done:,} images are done.")
    if backlog.earlier:
        note(
            f"Files of earlier runs that are not among the sources stay in the set: {some(backlog.earlier)}."
        )
    if backlog.changed:
        note(f"These have changed, and join the set beside their earlier versions: {some(backlog.changed)}.")
    if not backlog:
        return
    work = Work(annotator, workspace.staging.absolute(), intake.link)
    with progress(backlog.total, backlog.done) as advance:
        for outcome in runner(work, backlog):
            if isinstance(outcome, ImageError):
                on_error(outcome)
            else:
                workspace.add(*outcome)
            advance()
