"""From a file or folder to a `Dataset`, whatever its format."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path

from zoo.data.coco import read_coco
from zoo.data.dataset import Dataset
from zoo.data.pictures import inspect
from zoo.data.plausibility import check_boxes, note_twin_classes
from zoo.data.records import DataError, labeller, read_json
from zoo.data.referring import holds_expressions, read_expressions, read_refcoco
from zoo.data.splits import Wanted, is_usual, matching
from zoo.data.voc import read_voc
from zoo.data.walking import child, entries, files_in
from zoo.data.yolo import class_file, read_yolo
from zoo.errors import UsageError
from zoo.folders import LABEL_RUN

_MAIN_FILES = ("instances", "annotations", "_annotations.coco", "refs", "labels", "result")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_FORMATS = "COCO or LVIS JSON, Pascal VOC, YOLO, OVDEval or referring expressions"


def read_dataset(
    path: str | os.PathLike[str],
    *,
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
    prefer: Sequence[str] = (),
    open_images: bool = True,
) -> Dataset:
    """Read an annotation file or its folder. `images` is the images' folder, if it is in no usual place.

    Without `split`, the first split of `prefer` that exists is read, or else everything.
    Without `open_images` the images may be missing, and sizes and boxes stay as the annotations give them.
    """
    path, folder = Path(path), None if images is None else Path(images)
    if not path.exists():
        raise DataError(f"Cannot read {path}: no such file or folder.")
    if folder and not folder.is_dir():
        raise DataError(f"Cannot read the images in {folder}: no such folder.")
    wanted = Wanted(split, prefer, folder)
    dataset = _read_folder(path, wanted) if path.is_dir() else _read_file(path, wanted)
    if not dataset.samples:
        raise DataError(f"{dataset.path} has no images{f' in {dataset.split!r}' if dataset.split else ''}.")
    check_boxes(dataset.path, dataset.samples, [sample.boxes for sample in dataset.samples])
    note_twin_classes(dataset.path, dataset.classes)
    return inspect(dataset) if open_images else dataset


def json_files(folder: Path) -> dict[str, Path]:
    """The JSON files that may hold annotations, by the name that `--split` knows them by."""
    homes = filter(None, [folder, child(folder, "annotations")])
    found = {file.stem: file for home in homes for file in files_in(home, ".json")}
    for inner in entries(folder):
        if is_usual(inner.name) and (files := files_in(inner, ".json")):
            main = [file for file in files if file.stem.lower() in _MAIN_FILES] or files
            found |= {inner.name: main[0]} if len(main) == 1 else {}
    found = {name: file for name, file in found.items() if not name.startswith(_OTHER_TASKS)}
    return {name: file for name, file in found.items() if len(found) > 1 and _lists_images(file)} or found


def _lists_images(path: Path) -> bool:
    """Tells annotations from predictions and reports, without parsing what may be gigabytes."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap(file.fileno(), 0, access=ACCESS_READ) as content,
    ):
        return re.search(rb'"images"\s*:\s*\[', content) is not None
    return True  # Reading it will say what is wrong.


def _read_file(path: Path, wanted: Wanted) -> Dataset:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml", ".names") or path.name.lower() == "classes.txt":
        return read_yolo(path, wanted)
    if suffix in (".p", ".pkl", ".pickle"):
        return read_refcoco(path, wanted)
    if suffix == ".xml":
        return read_voc(
            path.parent.parent if _is_named(path.parent, "annotations") else path.parent, wanted, path
        )
    if suffix == ".txt" and _is_named(path.absolute().parent.parent, "imagesets"):
        return read_voc(path.absolute().parents[2], wanted, path)
    if suffix == ".json":
        return _read_json_file(path, wanted)
    raise DataError(f"{path} is not a data set that the zoo reads: {_FORMATS}.")


def _read_json_file(path: Path, wanted: Wanted) -> Dataset:
    content = read_json(path)
    if not isinstance(content, dict) or "images" not in content:
        hint = " If it holds predictions, give it to --predictions." if isinstance(content, list) else ""
        raise DataError(f"{path} has no 'images', so it is not an annotation file.{hint}")
    if holds_expressions(content):
        dataset = read_expressions(path, content, wanted)
    elif wanted.split is None or matching(wanted.split, [f"{path.parent.name} {path.stem}"]):
        dataset = read_coco(path, content, wanted.images)
    else:
        raise wanted.missing(path, [])
    info = content.get("info")
    return (
        replace(dataset, labelled_by=labeller(info.get("description"))) if isinstance(info, dict) else dataset
    )


def _read_folder(folder: Path, wanted: Wanted) -> Dataset:
    if pickles := [file for file in files_in(folder, ".p") if file.name.startswith("refs(")]:
        # Papers report on UNC's and UMD's splits, and not on Google's.
        return read_refcoco(min(pickles, key=lambda file: "google" in file.name), wanted)
    files, names = json_files(folder), class_file(folder)
    if names and names.suffix.lower() in (".yaml", ".yml"):
        return read_yolo(names, wanted)
    homes = [folder, *(inner for inner in entries(folder) if is_usual(inner.name))]
    annotations = child(folder, "annotations")
    if (annotations and files_in(annotations, ".xml", deep=True)) or any(files_in(h, ".xml") for h in homes):
        return read_voc(folder, wanted)
    if names and not any(name.lower() in _MAIN_FILES or is_usual(name) for name in files):
        return read_yolo(names, wanted)
    if files:
        return _read_one_of(folder, files, wanted)
    if child(folder, "labels"):
        raise DataError(f"{folder} looks like YOLO, but has no data.yaml or classes.txt to name its classes.")
    if (folder / LABEL_RUN).is_dir():
        raise DataError(f"{folder} has not been labelled to its end. Run the command that began it again.")
    raise DataError(f"{folder} holds no data set that the zoo reads: {_FORMATS}.")


def _read_one_of(folder: Path, files: dict[str, Path], wanted: Wanted) -> Dataset:
    main = [name for name in files if name.lower() in _MAIN_FILES] or list(files)
    if wanted.split is not None and len(main) == 1 and not matching(wanted.split, files):
        return _read_file(files[main[0]], wanted)  # It may have splits within it.
    split = wanted.choose(folder, files)
    if split is None and len(main) > 1:
        raise UsageError(f"{folder} has several annotation files. Choose with --split: {', '.join(files)}.")
    dataset = _read_file(files[split or main[0]], replace(wanted, split=None))
    return replace(dataset, split=split, splits=tuple(files)) if split else dataset


def _is_named(folder: Path, name: str) -> bool:
    return folder.name.lower() == name
