"""Where `--save` puts each picture."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zoo.cli.arguments import Input
from zoo.drawing import drawn_by_zoo, picture_format
from zoo.errors import UsageError
from zoo.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from zoo.label_maps import require_png

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_DOCUMENT_SUFFIXES = {".csv", ".html", ".json", ".jsonl", ".pdf", ".svg", ".txt", *VIDEO_SUFFIXES}


def destinations(inputs: Sequence[Input], save: str, *, maps: bool = False) -> dict[str, Path]:
    """A different file for each input, none of which is a source or another image of the user's."""
    target, option = Path(save), "--map" if maps else "--save"
    names_folder = save.endswith(("/", os.sep)) or target.is_dir()
    if maps and not names_folder and target.suffix.lower() in _DOCUMENT_SUFFIXES | IMAGE_SUFFIXES:
        require_png(target)
    if not names_folder and target.suffix.lower() in _DOCUMENT_SUFFIXES:
        raise UsageError(f"--save writes pictures, so {save} cannot be one. Use .jpg, .png or a folder.")
    if not names_folder and target.suffix.lower() in IMAGE_SUFFIXES:
        if len(inputs) > 1:
            raise UsageError(f"There are {len(inputs)} images, so {option} needs a folder, not {save}.")
        picture_format(target)
        paths = {inputs[0].name: target}
    elif target.is_file():
        raise UsageError(f"Cannot save into {save}: it is a file, not a folder.")
    else:
        paths = _in_folder(inputs, target, maps)
    sources = {_identity(item.name) for item in inputs} - {None}
    for path in paths.values():
        if _identity(path) in sources:
            raise UsageError(f"{option} would overwrite the source image {path}. Name another place.")
        if path.is_file() and drawn_by_zoo(path) is False:
            raise UsageError(
                f"{option} would overwrite {path}, which the zoo did not draw. Name another place."
            )
    return paths


def without_earlier_pictures(inputs: Sequence[Input], save: str) -> list[Input]:
    """Saving into a subfolder of a source must not feed one run's pictures to the next."""
    folder = Path(save).resolve()

    def is_earlier(item: Input) -> bool:
        in_subfolder = len(item.short_name.parts) > 1 and folder in Path(item.name).resolve().parents
        return in_subfolder and bool(drawn_by_zoo(item.name))

    return [item for item in inputs if not is_earlier(item)] or list(inputs)


def _in_folder(inputs: Sequence[Input], folder: Path, maps: bool) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    uses: Counter[str] = Counter()  # Without case, as some file systems compare names.
    for item in inputs:
        name = item.short_name
        if maps:
            name = name.with_suffix(".png")
        elif name.suffix.lower() not in _KEPT_SUFFIXES:
            name = name.with_name(f"{name.name}.jpg")
        while uses[key := str(name).casefold()]:
            uses[key] += 1
            name = name.with_stem(f"{name.stem}-{uses[key]}")
        uses[key] += 1
        paths.setdefault(item.name, folder / name)
    return paths


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The same for a file under any spelling or link."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return None
