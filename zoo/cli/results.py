"""What the commands that look at images share: finding them, and printing and saving each result."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

from zoo.cli.arguments import find_inputs
from zoo.cli.terminal import print_error, printable, progress, table
from zoo.errors import UsageError, ZooError

if TYPE_CHECKING:
    from zoo.detections import Detections


class Run:
    """A file that fails is reported and does not stop the others; the command then exits with 1."""

    def __init__(self, sources: Sequence[str], save: str | None, label_map: str | None = None) -> None:
        from zoo.cli.saving import destinations, without_earlier_pictures

        self.failed = False
        inputs = find_inputs(sources, self.report)
        if not inputs:
            raise typer.Exit(1)
        for place in (save, label_map):
            if place is not None:
                inputs = without_earlier_pictures(inputs, place)
        self.names = [item.name for item in inputs]
        self._pictures = destinations(inputs, save) if save is not None else {}
        self._maps = destinations(inputs, label_map, maps=True) if label_map is not None else {}
        drawn = {path.resolve() for path in self._pictures.values()}
        if both := [path for path in self._maps.values() if path.resolve() in drawn]:
            raise UsageError(f"--save and --map would both write {both[0]}. Name another place for one.")

    def report(self, error: ZooError) -> None:
        self.failed = True
        print_error(error)

    def show(self, results: Iterable["Detections"], as_json: bool) -> None:
        with progress(len(self.names)) as advance:
            for found in results:
                print(found.to_json() if as_json else _describe(found), flush=True)
                for paths, write in ((self._pictures, found.save), (self._maps, found.save_label_map)):
                    try:
                        if paths:
                            write(paths[str(found.image)])
                    except ZooError as error:
                        self.report(error)
                advance()
        if self.failed:
            raise typer.Exit(1)


def _describe(found: "Detections") -> str:
    from zoo.drawing import score_text

    makers = found.model + (f", with masks by {found.mask_model}" if found and found.mask_model else "")
    count = f"{len(found)} found" if found else "nothing found"
    lines = [printable(f"{found.image} ({found.width} x {found.height}): {count} by {makers}")]
    if found.answer is not None:
        lines.append(printable(f"  answer: {found.answer} ({found.answer_score:.2f})"))
    if found:
        rows = [["label", "score", "x0", "y0", "x1", "y1"]]
        rows += [
            [label, score_text(score), *(str(round(side)) for side in box)] for label, score, box in found
        ]
        if found.masks is not None:
            rows = [[*row, area] for row, area in zip(rows, ["mask pixels", *found.masks.areas], strict=True)]
        lines.append(table(rows, right=range(1, 7), indent="  "))
    for explanation in found.explanations or ():
        lines += ["", *(f"  {printable(line)}" for line in str(explanation).split("\n"))]
    return "\n".join(lines)
