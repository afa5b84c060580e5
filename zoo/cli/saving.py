"""Where `--save` puts each picture or video, and putting it there."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from zoo.detections import Detections
from zoo.drawing import drawn_by_zoo, picture_format
from zoo.errors import UsageError, ZooError
from zoo.folders import MEDIA_SUFFIXES, VIDEO_SUFFIXES, Input
from zoo.label_maps import require_png

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_DOCUMENT_SUFFIXES = {".csv", ".html", ".json", ".jsonl", ".pdf", ".svg", ".txt"}


class Saver(ExitStack):
    """A video is finished when the next source begins, or the block ends."""

    def __init__(
        self, pictures: Mapping[str, Path], maps: Mapping[str, Path], on_error: Callable[[ZooError], None]
    ) -> None:
        super().__init__()
        self._pictures, self._maps, self._on_error = pictures, maps, on_error
        self._add_frame: Any = None

    def save(self, found: Detections) -> None:
        if not found.frame:
            self._add_frame = None
            self._attempt(self.close)
        if self._pictures:
            write = found.save if found.frame is None else partial(self._save_frame, found)
            self._attempt(partial(write, self._pictures[str(found.image)]))
        if self._maps:
            self._attempt(partial(found.save_label_map, self._maps[str(found.image)]))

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
        paths = _in_folder(inputs, target, maps)
    sources = {_identity(item.name) for item in inputs} - {None}
    for path in paths.values():
        if _identity(path) in sources:
            raise UsageError(f"{option} would overwrite the source image {path}. Name another place.")
        if path.is_file() and _is_ours(path) is False:
            raise UsageError(
                f"{option} would overwrite {path}, which the zoo did not draw. Name another place."
            )
    return paths


def without_earlier_pictures(inputs: Sequence[Input], save: str) -> list[Input]:
    """Saving into a subfolder of a source must not feed one run's pictures to the next."""
    folder = Path(save).resolve()

    def is_earlier(item: Input) -> bool:
        in_subfolder = len(item.short_name.parts) > 1 and folder in Path(item.name).resolve().parents
        return in_subfolder and bool(_is_ours(Path(item.name)))

    return [item for item in inputs if not is_earlier(item)] or list(inputs)


def _in_folder(inputs: Sequence[Input], folder: Path, maps: bool) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    uses: Counter[str] = Counter()  # Without case, as some file systems compare names.
    for item in inputs:
        name = item.short_name
        if maps:
            name = name.with_suffix(".png")
        elif item.is_video:
            name = name.with_suffix(".mp4")
        elif name.suffix.lower() not in _KEPT_SUFFIXES:
            name = name.with_name(f"{name.name}.jpg")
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
