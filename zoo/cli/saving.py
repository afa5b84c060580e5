"""Where `--save`, `--map` and `--crops` put each file, and putting it there."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from zoo.crops import named_crops
from zoo.detections import Detections
from zoo.drawing import drawn_by_zoo, picture_format, save_picture
from zoo.errors import UsageError, ZooError
from zoo.folders import MEDIA_SUFFIXES, VIDEO_SUFFIXES, Input
from zoo.label_maps import require_png

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_DOCUMENT_SUFFIXES = {".csv", ".html", ".json", ".jsonl", ".pdf", ".svg", ".txt"}


class Places(NamedTuple):
    """By the name of each source. Those that were not asked for are empty."""

    pictures: Mapping[str, Path]
    maps: Mapping[str, Path]
    crops: Mapping[str, Path]


class Saver(ExitStack):
    """A video is finished when the next source begins, or the block ends."""

    def __init__(self, places: Places, on_error: Callable[[ZooError], None]) -> None:
        super().__init__()
        self._places, self._on_error = places, on_error
        self._add_frame: Any = None

    def save(self, found: Detections) -> None:
        if not found.frame:
            self._add_frame = None
            self._attempt(self.close)
        pictures, maps, crops = (places.get(str(found.image)) for places in self._places)
        if pictures:
            write = found.save if found.frame is None else partial(self._save_frame, found)
            self._attempt(partial(write, pictures))
        if maps:
            self._attempt(partial(found.save_label_map, maps))
        if crops:
            self._attempt(partial(_save_crops, found, crops))

    def _save_frame(self, found: Detections, path: Path) -> None:
        from zoo.video import writing

        if found.frame == 0:
            self._add_frame = self.enter_context(writing(path))
        if self._add_frame:
            try:
                self._add_frame(found.draw(), found.time)
            except ZooError as error:  # The half-written file goes, and the video's other frames are skipped.
                self._add_frame = None
                self.__exit__(ZooError, error, None)
                raise

    def _attempt(self, write: Callable[[], object]) -> None:
        try:
            write()
        except ZooError as error:
            self._on_error(error)


def destinations(inputs: Sequence[Input], save: str, *, maps: bool = False) -> dict[str, Path]:
    """A different file for each input, none of which is a source or another image of the user's."""
    target, option = Path(save), "--map" if maps else "--save"
    names_folder = save.endswith(("/", os.sep)) or target.is_dir()
    if maps and any(item.is_video for item in inputs):
        raise UsageError("--map writes still images. For a video's masks, use --json.")
    if maps and not names_folder and target.suffix.lower() in _DOCUMENT_SUFFIXES | MEDIA_SUFFIXES:
        require_png(target)
    if not names_folder and target.suffix.lower() in _DOCUMENT_SUFFIXES:
        raise UsageError(
            f"--save writes pictures, so {save} cannot be one. Use .jpg, .png, .mp4 or a folder, "
            "or print the results with --json or --csv."
        )
    if not names_folder and target.suffix.lower() in MEDIA_SUFFIXES:
        if len(inputs) > 1:
            raise UsageError(f"There are {len(inputs)} images, so {option} needs a folder, not {save}.")
        if inputs[0].is_video:
            from zoo.video import require_writable

            require_writable(target)
        elif target.suffix.lower() in VIDEO_SUFFIXES:
            raise UsageError(f"--save writes pictures for images, so {save} cannot be one. Use .jpg or .png.")
        else:
            picture_format(target)
        paths = {inputs[0].name: target}
    elif target.is_file():
        raise UsageError(f"Cannot save into {save}: it is a file, not a folder.")
    else:
        paths = _in_folder(inputs, target, _map_name if maps else _picture_name)
    sources = {_identity(item.name) for item in inputs} - {None}
    for path in paths.values():
        if _identity(path) in sources:
            raise UsageError(f"{option} would overwrite the source image {path}. Name another place.")
        if path.is_file() and _is_ours(path) is False:
            raise UsageError(
                f"{option} would overwrite {path}, which the zoo did not draw. Name another place."
            )
    return paths


def crop_folders(inputs: Sequence[Input], crops: str) -> dict[str, Path]:
    """A new folder for each input, so that no crop replaces a file or lies among those of another run."""
    target = Path(crops)
    if target.is_file():
        raise UsageError(f"Cannot save crops into {crops}: it is a file, not a folder.")
    if target.is_dir() and any(target.iterdir()):
        raise UsageError(f"--crops needs a new or empty folder, and {crops} is not empty.")
    return _in_folder(inputs, target, _crops_name)


def _save_crops(found: Detections, folder: Path) -> None:
    moment = "" if found.frame is None else f"frame{found.frame:06d}-"
    for name, crop in named_crops(found):
        save_picture(crop, folder / f"{moment}{name}")


def without_earlier_pictures(inputs: Sequence[Input], save: str) -> list[Input]:
    """Saving into a subfolder of a source must not feed one run's pictures to the next."""
    folder = Path(save).resolve()

    def is_earlier(item: Input) -> bool:
        in_subfolder = len(item.short_name.parts) > 1 and folder in Path(item.name).resolve().parents
        return in_subfolder and bool(_is_ours(Path(item.name)))

    return [item for item in inputs if not is_earlier(item)] or list(inputs)


def _crops_name(item: Input) -> PurePath:
    return item.short_name.with_name(item.short_name.stem.strip(".") or "image")  # Never "..".


def _map_name(item: Input) -> PurePath:
    return item.short_name.with_suffix(".png")


def _picture_name(item: Input) -> PurePath:
    name = item.short_name
    if item.is_video:
        return name.with_suffix(".mp4")
    return name if name.suffix.lower() in _KEPT_SUFFIXES else name.with_name(f"{name.name}.jpg")


def _in_folder(
    inputs: Sequence[Input], folder: Path, name_for: Callable[[Input], PurePath]
) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    uses: Counter[str] = Counter()  # Without case, as some file systems compare names.
    for item in inputs:
        name = name_for(item)
        while uses[key := str(name).casefold()]:
            uses[key] += 1
            name = name.with_stem(f"{name.stem}-{uses[key]}")
        uses[key] += 1
        paths.setdefault(item.name, folder / name)
    return paths


def _is_ours(path: Path) -> bool | None:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return drawn_by_zoo(path)
    from zoo import video

    return video.drawn_by_zoo(path) if path.stat().st_size else None


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The same for a file under any spelling or link."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return None
