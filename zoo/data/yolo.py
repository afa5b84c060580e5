"""YOLO: a text file for each image, laid out as by Ultralytics, Roboflow, CVAT or Darknet."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from zoo.data.dataset import Dataset, Sample
from zoo.data.pictures import Finder, forward, measure, require_images
from zoo.data.records import (
    DataError,
    columns,
    has_area,
    identifier,
    labeller,
    note_empty_boxes,
    number,
    read_lines,
    read_text,
    record,
    some,
)
from zoo.data.splits import Wanted, is_usual
from zoo.data.walking import child, entries, files_in, ids_from_names
from zoo.errors import ImageError, brief
from zoo.folders import images_in
from zoo.notes import note

Pairs = list[tuple[Path, Path]]
"""Each image with its label file, which may not exist."""

_SPLITS = ("train", "val", "valid", "test")
_SLACK = 0.5  # Boxes may overhang the image, but pixels are not fractions.


def class_file(folder: Path) -> Path | None:
    """The file that names the classes, if this is a YOLO data set."""
    settings = [file for file in files_in(folder, ".yaml", ".yml") if "names" in read_text(file)]
    settings.sort(key=lambda file: file.stem.lower() not in ("data", "dataset"))
    return next(iter([*settings, *files_in(folder, ".names")]), None) or _class_list(folder)


def _class_list(folder: Path) -> Path | None:
    return child(folder, "classes.txt") or child(folder / "labels", "classes.txt")


def read_yolo(path: Path, wanted: Wanted) -> Dataset:
    """`path` is `data.yaml`, or a list of class names."""
    root = path.parent.parent if path.parent.name == "labels" else path.parent
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    settings = _settings(path) if is_yaml else {"names": read_lines(path)}
    names = _names(path, settings)
    classes = tuple(dict.fromkeys(names.values()))
    positions = {name: position for position, name in enumerate(classes)}
    class_ids: dict[Any, int] = {key: positions[name] for key, name in names.items()}

    sources = {split: settings[split] for split in _SPLITS if settings.get(split)} or _usual_splits(root)
    split = wanted.choose(path, sources)
    stated = root / forward(str(settings.get("path") or ""))
    if wanted.images:
        pairs = _elsewhere(wanted.images, root, split)
    else:
        chosen = [sources[split]] if split else list(sources.values()) or ["."]
        places = [str(place) for value in chosen for place in (value if isinstance(value, list) else [value])]
        images = dict.fromkeys(image for place in places for image in _images(path, [stated, root], place))
        pairs = [(image, _label_file(image)) for image in images]
    if is_yaml and (listed := _class_list(root)) and read_lines(listed) != list(names.values()):
        note(f"{listed} does not list the classes as {path.name} does. Those of {path.name} are used.")
    _check_pairs(path, pairs)
    if not any(str(value).endswith(".txt") for value in sources.values()):  # A list may leave images out.
        _note_orphans(path, pairs)
    return Dataset(
        path=path,
        samples=_samples(pairs, class_ids),
        classes=classes,
        class_ids=class_ids,
        split=split,
        splits=tuple(sources),
        labelled_by=labeller(settings.get("description")),
    )


def _check_pairs(path: Path, pairs: Pairs) -> None:
    require_images([image for image, _ in pairs], path)  # Boxes are fractions of their sizes.
    if unlabelled := [image.name for image, label in pairs if not label.is_file()]:
        if len(unlabelled) == len(pairs):
            raise DataError(f"No image of {path} has a label file, such as {pairs[0][1]}.")
        note(f"Images with no label file count as having no objects: {some(unlabelled)}.")


def _samples(pairs: Pairs, class_ids: Mapping[Any, int]) -> list[Sample]:
    common = os.path.commonpath([image.absolute().parent for image, _ in pairs]) if pairs else ""
    names = [image.absolute().relative_to(common).as_posix() for image, _ in pairs]
    ids = ids_from_names([name.rpartition(".")[0] for name in names])
    if len(set(ids)) < len(ids):  # Such as a.jpg and a.png.
        ids = names
    samples, empty = [], list[str]()
    for (image, label), name, key in zip(pairs, names, ids, strict=True):
        width, height = measure(image)[0]
        fields = _objects(label, class_ids, (width, height), empty) if label.is_file() else {}
        samples.append(Sample(id=key, name=name, path=image, width=width, height=height, **fields))
    note_empty_boxes(empty)
    return samples


def _settings(path: Path) -> dict[str, Any]:
    try:
        # Every value stays text: a class called "no" or "007" is no boolean or number.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", brief(error))
        hint = " Write a Windows path in single quotes." if "escape" in str(problem) else ""
        raise DataError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}.{hint}"
        ) from error
    if not isinstance(settings, dict) or not settings.get("names"):
        raise DataError(f"{path} has no 'names', which lists the classes.")
    return {key: value for key, value in settings.items() if value not in ("null", "~", "None")}


def _names(path: Path, settings: Mapping[str, Any]) -> dict[Any, str]:
    with record(path, "names"):
        names = settings["names"]
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(isinstance(name, str) and name.strip() for _, name in pairs):
            raise ValueError("it must be a list of class names, or map numbers to them")
        return dict(sorted((int(key), name.strip()) for key, name in pairs))


def _usual_splits(root: Path) -> dict[str, str]:
    for found in (files_in(root, ".txt"), entries(child(root, "images") or root)):
        usual = [
            path for path in found if path.stem.lower() in _SPLITS or (path.is_dir() and is_usual(path.name))
        ]
        if usual:
            return {path.stem: path.relative_to(root).as_posix() for path in usual}
    return {}


def _resolve(homes: Sequence[Path], place: str) -> Path | None:
    """Exports hold paths of the computer that made them, or a stray `../`. Their ends are still right."""
    parts = forward(place).split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((home / end for end in endings for home in homes if end and (home / end).exists()), None)


def _images(settings: Path, homes: Sequence[Path], place: str) -> list[Path]:
    if (source := _resolve(homes, place)) is None:
        raise DataError(f"{settings} names {place}, which is not there. --images names the images' folder.")
    if source.is_dir():
        return images_in(source, _raise)
    homes, finder = [source.parent, *homes], Finder(homes)
    return [
        _resolve(homes, line) or finder.find(homes[0], line) or homes[0] / line
        for line in map(forward, read_lines(source))
    ]


def _elsewhere(folder: Path, root: Path, split: str | None) -> Pairs:
    folder = (split and child(folder, split)) or folder
    homes = [root / "labels" / (split or ""), root / (split or "") / "labels", root / "labels", root]
    labels = next(home for home in homes if home.is_dir())
    return [(image, _text_file(labels / image.relative_to(folder))) for image in images_in(folder, _raise)]


def _label_file(image: Path) -> Path:
    """Under `labels` in place of the last `images`, or else beside the image."""
    beside = _text_file(image)
    for parent in image.parents:
        if parent.name.lower() == "images" and (labels := child(parent.parent, "labels")):
            apart = _text_file(labels / image.relative_to(parent))
            return beside if beside.is_file() and not apart.is_file() else apart
    return beside


def _text_file(image: Path) -> Path:
    return upper if (upper := image.with_suffix(".TXT")).is_file() else image.with_suffix(".txt")


def _note_orphans(path: Path, pairs: Pairs) -> None:
    """A label file is the only trace of an image that has gone missing."""
    used = {label.with_suffix("") for _, label in pairs}
    folders = {label.parent for image, label in pairs if label.parent != image.parent}
    files = [file for folder in sorted(folders) for file in files_in(folder, ".txt")]
    if orphans := [file for file in files if file.with_suffix("") not in used and file.name != "classes.txt"]:
        note(f"Left out the label files of {path} that have no image: {some(orphans)}.")


def _objects(
    label: Path, class_ids: Mapping[Any, int], size: tuple[int, int], empty: list[str]
) -> dict[str, Any]:
    rows, seen = [], set()
    for line_number, line in enumerate(read_text(label).splitlines(), 1):
        # Ultralytics drops a repeated row too.
        if not (words := tuple(line.split())) or words in seen:
            continue
        seen.add(words)
        with record(label, f"line {line_number}"):
            category, *values = (number(word, "text") for word in words)
            if (key := identifier(category)) not in class_ids:
                raise ValueError(
                    f"its class {key} is not among the {len(class_ids)} names, which count from 0"
                )
            points, shape = _outline(values), None
            if np.abs(points - 0.5).max() > 0.5 + _SLACK:
                raise ValueError("its coordinates must be fractions of the image, from 0 to 1")
            points *= size
            if len(points) > 2:
                shape = [points.ravel().tolist()]
        if has_area(box := (*points.min(axis=0), *points.max(axis=0))):
            rows.append((box, class_ids[key], shape))
        else:
            empty.append(f"{label.name}, line {line_number}")
    return columns(rows, "boxes", "classes", "shapes")


def _outline(values: list[float]) -> np.ndarray:
    """A box's two corners, or a polygon's points. A number after a box is a confidence."""
    if len(values) in (4, 5):
        x, y, width, height = values[:4]
        if width < 0 or height < 0:
            raise ValueError("its box has a negative size")
        return np.array([[x - width / 2, y - height / 2], [x + width / 2, y + height / 2]])
    if len(values) < 6 or len(values) % 2:
        raise ValueError(
            f"it has {len(values)} numbers after the class: a box has 4, and a polygon has pairs"
        )
    return np.reshape(values, (-1, 2))


def _raise(error: ImageError) -> None:
    raise error
