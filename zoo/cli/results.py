"""What the commands that look at images share: finding them, and printing and saving each result."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from zoo.cli.arguments import find_inputs
from zoo.cli.terminal import print_error, printable, progress, table
from zoo.errors import ImageError, UsageError, ZooError

if TYPE_CHECKING:
    from zoo.detections import Detections
    from zoo.sources import ImageInput


class Run:
    """A file that fails is reported and does not stop the others; the command then exits with 1."""

    def __init__(
        self,
        sources: Sequence[str],
        save: str | None,
        label_map: str | None = None,
        *,
        crops: str | None = None,
        every: int = 1,
        as_json: bool = False,
        as_csv: bool = False,
    ) -> None:
        from zoo.cli.saving import Places, crop_folders, destinations, without_earlier_pictures

        if as_json and as_csv:
            raise UsageError("Choose --json or --csv, and not both.")
        self.failed, self._every, self._as_json, self._as_csv = False, every, as_json, as_csv
        inputs = find_inputs(sources, self.report)
        if not inputs:
            raise typer.Exit(1)
        for place in (save, label_map):
            if place is not None:
                inputs = without_earlier_pictures(inputs, place)
        self._inputs = inputs
        self._places = Places(
            pictures={} if save is None else destinations(inputs, save),
            maps={} if label_map is None else destinations(inputs, label_map, maps=True),
            crops={} if crops is None else crop_folders(inputs, crops),
        )
        drawn = {path.resolve() for path in self._places.pictures.values()}
        if both := [path for path in self._places.maps.values() if path.resolve() in drawn]:
            raise UsageError(f"--save and --map would both write {both[0]}. Name another place for one.")

    def report(self, error: ZooError) -> None:
        self.failed = True
        print_error(error)

    def images(self) -> Iterator["ImageInput"]:
        for item in self._inputs:
            if not item.is_video:
                yield item.name
                continue
            from zoo.video import frames

            try:
                yield from frames(item.name, self._every)
            except ImageError as error:
                self.report(error)

    def show(self, results: Iterable["Detections"]) -> None:
        from zoo.cli.saving import Saver

        totals, images = Counter[str](), 0
        with progress(self._count()) as advance, Saver(self._places, self.report) as saver:
            for images, found in enumerate(results, 1):
                totals.update(found.labels)
                if self._as_csv:
                    print(found.to_csv(header=images == 1), end="", flush=True)
                else:
                    print(found.to_json() if self._as_json else _describe(found), flush=True)
                saver.save(found)
                advance()
        if images > 1 and not (self._as_json or self._as_csv):
            print(f"{totals.total():,} found in {images:,} images")
            if totals:
                print(table(totals.most_common(), right=[1], indent="  "))
        if self.failed:
            raise typer.Exit(1)

    def _count(self) -> int | None:
        if not (videos := [item.name for item in self._inputs if item.is_video]):
            return len(self._inputs)
        from zoo.video import frame_count

        if not all(lengths := [frame_count(name) or 0 for name in videos]):
            return None
        return len(self._inputs) - len(videos) + sum(math.ceil(length / self._every) for length in lengths)


def _describe(found: "Detections") -> str:
    from zoo.drawing import score_text

    makers = found.model + (f", with masks by {found.mask_model}" if found and found.mask_model else "")
    count = f"{len(found)} found" if found else "nothing found"
    moment = "" if found.frame is None else f", frame {found.frame} at {found.time:.2f} s"
    lines = [printable(f"{found.image}{moment} ({found.width} x {found.height}): {count} by {makers}")]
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
