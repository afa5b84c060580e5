"""Pascal VOC: an XML file for each image."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from zoo.data.dataset import Dataset, Sample
from zoo.data.pictures import Finder, forward
from zoo.data.records import (
    Box,
    DataError,
    columns,
    flag,
    has_area,
    labeller,
    note_empty_boxes,
    number,
    read_lines,
    reading,
    record,
    some,
)
from zoo.data.splits import Wanted, is_usual
from zoo.data.walking import child, files_in, ids_from_names
from zoo.data.writing.voc import DATABASE


class _Object(NamedTuple):
    name: str
    box: Box
    difficult: bool


class _Annotation(NamedTuple):
    file: Path
    image: str
    size: tuple[int, int]
    objects: list[_Object]
    labelled_by: str | None


def read_voc(root: Path, wanted: Wanted, only: Path | None = None) -> Dataset:
    """`only` is one XML file, or one list of ImageSets."""
    if only and only.suffix.lower() == ".xml":
        folder, files, lists = only.parent, [only], {}
    else:
        folder = child(root, "Annotations") or root
        files, lists = files_in(folder, ".xml", deep=True), _image_sets(root)
        lists |= {only.stem: only} if only else {}
    parsed = {file.relative_to(folder).with_suffix("").as_posix(): _parse(file) for file in files}
    annotations = {key: annotation for key, annotation in parsed.items() if annotation}
    if not annotations:
        raise DataError(f"{only or folder} holds no Pascal VOC annotation.")
    # From every split, so that all splits number their classes alike.
    classes = sorted({item.name for annotation in annotations.values() for item in annotation.objects})
    splits = tuple(lists) or tuple(filter(is_usual, sorted({key.rpartition("/")[0] for key in annotations})))
    split = only.stem if only and only.stem in lists else wanted.choose(root, splits)
    if split in lists:
        keys = _listed(lists[split], annotations)
    else:
        keys = [key for key in annotations if split is None or key.startswith(f"{split}/")]

    positions = {name: position for position, name in enumerate(classes)}
    homes = [child(root, "JPEGImages"), child(root, "images"), root, child(root / "..", "JPEGImages")]
    finder = Finder([wanted.images] if wanted.images else [home for home in homes if home])
    samples, empty = [], []
    for key, image_id in zip(keys, ids_from_names(keys), strict=True):
        file, image, (width, height), objects, _ = annotations[key]
        empty += [file.name for item in objects if not has_area(item.box)]
        kept = [(item.box, positions[item.name], item.difficult) for item in objects if has_area(item.box)]
        fields = columns(kept, "boxes", "classes", "difficult")
        path = _image(finder, key, image)
        name = f"{key}{path.suffix}"
        samples.append(Sample(id=image_id, name=name, path=path, width=width, height=height, **fields))
    note_empty_boxes(empty)
    return Dataset(
        path=root,
        samples=samples,
        classes=tuple(classes),
        class_ids={position + 1: position for position in positions.values()},
        split=split,
        splits=splits,
        labelled_by=next(filter(None, (annotations[key].labelled_by for key in keys)), None),
    )


def _image(finder: Finder, key: str, stated: str) -> Path:
    """The XML file's own name comes first: `filename` goes stale when files are renamed."""
    stem, base = key.rpartition("/")[2], stated.rpartition("/")[2]
    for name in (key + Path(base).suffix, key, stated, base, stem):
        for folder in finder.folders:
            if name and (path := finder.find(folder, name)):
                return path
    return finder.folders[0] / (base or f"{key}.jpg")


def _image_sets(root: Path) -> dict[str, Path]:
    sets = child(root, "ImageSets")
    files = files_in(child(sets, "Main") or sets, ".txt") if sets else []
    stems = {file.stem for file in files}
    # VOC has a list for each class too, such as cat_train.txt.
    return {file.stem: file for file in files if file.stem.partition("_")[2] not in stems}


def _listed(path: Path, annotations: dict[str, _Annotation]) -> Sequence[str]:
    keys = []
    for line in map(forward, read_lines(path)):
        forms = line, line.rpartition(".")[0], Path(line).name, Path(line).stem, line.split()[0]
        keys.append(next((form for form in forms if form in annotations), line))
    if missing := [key for key in keys if key not in annotations]:
        raise DataError(f"{path} lists images that have no XML file: {some(missing)}.")
    return list(dict.fromkeys(keys))


def _parse(file: Path) -> _Annotation | None:
    with reading(file, "XML"):
        tree = fromstring(file.read_bytes().lstrip())
    if tree.tag != "annotation":
        return None
    with record(file, "size"):
        width, height = (
            round(number(_text(tree, f"size/{side}") or 0, side)) for side in ("width", "height")
        )
    # Labelling tools count pixels from 0. The zoo's own files follow VOC, which counts from 1.
    first = 1 if _text(tree, "source/database") == DATABASE else 0
    objects = []
    for position, item in enumerate(tree.findall("object"), 1):
        with record(file, f"object {position}"):
            if not (name := _text(item, "name")):
                raise KeyError("name")
            if (corners := item.find("bndbox")) is None:
                raise KeyError("bndbox")
            x0, y0, x1, y1 = (number(_text(corners, side), side) for side in ("xmin", "ymin", "xmax", "ymax"))
            if x1 < x0 or y1 < y0:
                raise ValueError("its bndbox ends before it starts")
            objects.append(
                _Object(name, (x0 - first, y0 - first, x1, y1), flag(_text(item, "difficult"), "difficult"))
            )
    labelled_by = labeller(_text(tree, "source/annotation"))
    return _Annotation(file, forward(_text(tree, "filename")), (width, height), objects, labelled_by)


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
