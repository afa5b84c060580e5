"""The image files behind the labels: where they are, how large, and which way up."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

import zoo.images  # noqa: F401  It teaches Pillow HEIC, and sets the limit on pixels.
from zoo.data.dataset import Dataset, Sample
from zoo.data.records import DataError, some
from zoo.data.shapes import encode, to_masks
from zoo.errors import brief
from zoo.folders import IMAGE_SUFFIXES
from zoo.masks import Masks
from zoo.notes import note

# For the EXIF orientations that swap the sides: whether x and y are mirrored after the swap.
_MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}
UNDOING = {5: 5, 6: 8, 7: 7, 8: 6}
_STRAY_SIZES = 0.05


class Finder:
    """Finds files that were named on another computer: with its drive, or in another case."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()] or [folders[0]]
        self._listings: dict[Path, dict[str, str]] = {}

    def place(self, samples: Sequence[Sample], aliases: Sequence[str] = ()) -> list[Sample]:
        """Give each its path, in the folder that has the most of them. `aliases` are second names."""
        names = [(sample.name, aliases[n] if aliases else "") for n, sample in enumerate(samples)]
        # Where two names end alike, the folders in them matter.
        endings = Counter(ending for name in {name for name, _ in names} for ending in _endings(name)[1:])
        endings.update({name for name, _ in names})
        choices = [
            [name, *(ending for ending in _endings(name)[1:] if endings[ending] == 1), *_endings(alias)]
            for name, alias in names
        ]
        probes = choices[:: len(choices) // 20 + 1]
        folder = max(self.folders, key=lambda folder: sum(bool(self._first(folder, c)) for c in probes))
        return [
            replace(sample, path=self._first(folder, choice) or folder / sample.name)
            for sample, choice in zip(samples, choices, strict=True)
        ]

    def find(self, folder: Path, name: str) -> Path | None:
        """An image's name may be without its suffix."""
        if os.path.isfile(path := folder / name):  # noqa: PTH113  Path.is_file raises on a name too long.
            return path
        for part in PurePosixPath(name).parts:
            if (actual := part if part in ("..", "/") else self._listing(folder).get(_fold(part))) is None:
                return None
            folder = folder / actual
        return folder if folder.is_file() else None

    def _first(self, folder: Path, names: Sequence[str]) -> Path | None:
        return next((path for name in names if name and (path := self.find(folder, name))), None)

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            names = []
            with suppress(OSError):
                names = sorted(os.listdir(folder))  # noqa: PTH208
            split = (os.path.splitext(name) for name in names)  # noqa: PTH122
            stems = {_fold(stem): stem + end for stem, end in split if end.lower() in IMAGE_SUFFIXES}
            self._listings[folder] = stems | {_fold(name): name for name in names}
        return self._listings[folder]


def forward(name: str) -> str:
    return name.replace("\\", "/")


def require_images(paths: Sequence[Path], source: Path) -> None:
    if missing := [path for path in paths if not os.path.isfile(path)]:  # noqa: PTH113
        raise DataError(
            f"{len(missing):,} of the {len(paths):,} images of {source} cannot be found: {some(missing)}. "
            "--images names their folder."
        )


def inspect(dataset: Dataset) -> Dataset:
    """Check that every image is there, take its size, and turn labels made on a sideways photo upright."""
    require_images([sample.path for sample in dataset.samples], dataset.path)
    samples, turned, strays = [], [], []
    for sample in dataset.samples:
        (width, height), orientation = measure(sample.path)
        if all(stated := (sample.width, sample.height)) and stated != (width, height):
            if stated == (height, width) and orientation in _MIRRORS:
                sample = _upright(sample, orientation)
                turned.append(sample.name)
            else:
                strays.append(f"{sample.name} is {width} x {height}, not {stated[0]} x {stated[1]}")
        samples.append(replace(sample, width=width, height=height))
    if len(strays) > _STRAY_SIZES * len(samples):
        raise DataError(f"{dataset.path} was made for images of other sizes: {some(strays)}.")
    if strays:
        note(
            f"Some images are not of the stated size, and their boxes are taken as they are: {some(strays)}."
        )
    if turned:
        note(f"Labels made on sideways photos were turned upright: {some(turned)}.")
    return replace(dataset, samples=samples)


def measure(path: Path) -> tuple[tuple[int, int], int]:
    """The upright size and the EXIF orientation, from the file's header alone."""
    try:
        with Image.open(path) as image:
            orientation = 1
            with suppress(Exception):  # As in decoding, corrupt EXIF counts as none.
                # PNG's own method decodes every pixel. Pillow has turned a TIFF's size already.
                if image.format != "TIFF":
                    orientation = int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
            return (image.size[::-1] if orientation in _MIRRORS else image.size), orientation
    except UnidentifiedImageError as error:
        raise DataError(f"Cannot read {path}: it is corrupt, or not an image.") from error
    except Exception as error:
        raise DataError(f"Cannot read {path}: {brief(error)}.") from error


def turn_boxes(boxes: np.ndarray, orientation: int, width: int, height: int) -> np.ndarray:
    """Boxes in a frame of that size, after the frame is turned."""
    turned = boxes[:, [1, 0, 3, 2]]
    for axis, (mirrored, size) in enumerate(zip(_MIRRORS[orientation], (height, width), strict=True)):
        if mirrored:
            turned[:, [axis, axis + 2]] = size - turned[:, [axis + 2, axis]]
    return turned


def turn_masks(masks: Masks, orientation: int) -> Masks:
    across, down = (-1 if mirrored else 1 for mirrored in _MIRRORS[orientation])
    return Masks.encode((mask.T[::down, ::across] for mask in masks), masks.height, masks.width)


def _upright(sample: Sample, orientation: int) -> Sample:
    size = sample.width, sample.height

    def shapes() -> Iterator[object]:
        for shape in sample.shapes:
            try:
                yield turn_masks(to_masks([encode(shape, *size)], *size), orientation).to_coco()[0]
            except (ValueError, TypeError):  # Only a use of the masks has cause to complain.
                yield None

    expressions = tuple(
        item._replace(
            box=item.box and tuple(turn_boxes(np.array([item.box]), orientation, *size)[0].tolist())
        )
        for item in sample.expressions
    )
    boxes = turn_boxes(sample.boxes, orientation, *size)
    return replace(sample, boxes=boxes, shapes=list(shapes()), expressions=expressions, turned=orientation)


def _endings(name: str) -> list[str]:
    """`C:/data/a.jpg`, `data/a.jpg`, `a.jpg`."""
    if "/" not in name:
        return [name]
    parts = PureWindowsPath(name).parts
    return [name, *("/".join(parts[start:]) for start in range(1, len(parts)))]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
