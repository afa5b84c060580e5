"""The OVDEval benchmark (Yao et al., AAAI 2024): its subsets, their prompts and the published results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zoo.data import DataError, Dataset, read_dataset
from zoo.data.archives import is_archive, unpacked
from zoo.data.reading import json_files
from zoo.data.splits import Wanted
from zoo.data.walking import entries, files_in
from zoo.evaluate.evaluation import averaged
from zoo.folders import IMAGE_SUFFIXES
from zoo.notes import note

REPO = "omlab/OVDEval"
ASPECTS = {
    "object": ("coco",),
    "proper noun": ("logo", "landmark", "celebrity"),
    "attribute": ("color", "material"),
    "position": ("position",),
    "relationship": ("relationship",),
    "negation": ("negation",),
}
SUBSETS = tuple(subset for subsets in ASPECTS.values() for subset in subsets)
_ASKED_EVERY_CLASS = ("coco", "logo", "landmark", "celebrity")

# From the paper's tables, in the order of SUBSETS. Each model has NMS-AP, then AP, in percent.
_IMAGES = dict(zip(SUBSETS, (5000, 1935, 1533, 2244, 1170, 2124, 2109, 2169, 1858), strict=True))
_PUBLISHED = {
    "GLIP-L": (
        "48.90 10.20 20.30 4.60 3.70 7.40 30.90 10.00 29.30",
        "51.30 17.61 36.36 8.24 6.70 15.87 48.10 33.20 51.80",
    ),
    "FIBER": (
        "46.80 6.30 11.00 0.80 6.80 12.40 34.30 14.50 28.70",
        "49.30 9.05 16.99 3.31 9.40 17.72 48.20 31.40 57.20",
    ),
    "Grounding DINO": (
        "52.50 10.30 15.10 0.70 9.40 9.00 67.50 10.70 52.50",
        "55.30 14.60 23.40 2.00 12.41 15.50 77.40 35.30 67.30",
    ),
    "Detic": (
        "45.30 9.60 30.00 0.00 3.90 9.20 12.20 6.10 27.90",
        "45.80 9.60 30.08 0.00 4.14 9.75 14.40 7.20 29.70",
    ),
    "MDETR": (
        "1.60 0.90 1.80 1.10 3.10 2.50 34.00 8.20 28.30",
        "3.20 4.60 7.80 4.80 7.30 10.70 48.80 29.40 41.10",
    ),
    "OmDet (not OmDet-Turbo)": (
        "54.68 6.10 26.30 1.80 22.90 16.30 21.20 41.98 35.10",
        "57.50 11.00 32.38 6.36 24.56 22.59 47.75 51.98 55.86",
    ),
}


@dataclass(frozen=True)
class Suite:
    """What DATASET stands for: one data set, or subsets of OVDEval. No image has been opened."""

    name: str
    parts: Mapping[str, Dataset]
    is_benchmark: bool = False


def read_suite(
    source: str, split: str | None = None, images: Path | None = None, coco: Path | None = None
) -> Suite:
    """`coco` is COCO's val2017, the ninth subset, which the benchmark does not include."""
    path = Path(source)
    if not path.exists() and source.casefold() in (REPO.casefold(), "ovdeval"):
        from zoo import hub

        wanted = [Wanted(split).choose(Path(REPO), SUBSETS[1:])] if split else SUBSETS
        path = hub.download_dataset(REPO, lambda name: _subset_in(name) in wanted)
        source = REPO
    elif not _holds_benchmark(path):
        dataset = read_dataset(path, split=split, images=images, prefer=("val", "test"), open_images=False)
        if dataset.split and split is None and len(dataset.splits) > 1:
            note(f"Using the split {dataset.split}. --split chooses among {', '.join(dataset.splits)}.")
        parts = {dataset.path.stem.lower(): _prompted(dataset.path.stem.lower(), dataset)}
        if coco is None:
            return Suite(source, parts)
        raise DataError(f"--coco adds a subset to OVDEval, and {source} does not hold that benchmark.")
    parts = _read_subsets(path, split, images)
    if coco:
        parts = {"coco": read_dataset(coco, prefer=("val",), open_images=False)} | parts
    return Suite(source, parts, len(parts) > 1 or split is None)


def by_aspect(figures: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, Any]]:
    """Means over the subsets that were run."""
    chosen = {
        aspect: [figures[name] for name in subsets if name in figures] for aspect, subsets in ASPECTS.items()
    }
    return {aspect: averaged(parts) for aspect, parts in chosen.items() if parts}


def published(subsets: Sequence[str]) -> dict[str, dict[str, dict[str, float]]]:
    """By model and subset."""
    return {
        model: {
            subset: {"NMS-AP": float(suppressed) / 100, "AP": float(plain) / 100}
            for subset, suppressed, plain in zip(SUBSETS, *map(str.split, rows), strict=True)
            if subset in subsets
        }
        for model, rows in _PUBLISHED.items()
    }


def is_whole(parts: Mapping[str, Dataset]) -> bool:
    """Whether each subset has as many images as in the paper."""
    return all(len(dataset) == _IMAGES.get(name) for name, dataset in parts.items())


def _holds_benchmark(path: Path) -> bool:
    if not path.is_dir():
        return False
    archives = [file for file in entries(path) if is_archive(file) and _subset_in(file.name)]
    return bool(archives) or len({name.lower() for name in json_files(path)} & set(SUBSETS)) > 1


def _subset_in(name: str) -> str | None:
    """Of a file such as `color.tar.gz`, `annotations/color.json` or `images/color/a.jpg`."""
    return next(
        (stem for part in name.lower().split("/") if (stem := part.partition(".")[0]) in SUBSETS), None
    )


def _read_subsets(root: Path, split: str | None, images: Path | None) -> dict[str, Dataset]:
    files = {name.lower(): file for name, file in json_files(root).items()}
    homes = [root, root / "images"]
    archives = {_subset_in(file.name): file for home in homes for file in entries(home) if is_archive(file)}
    if not (present := [name for name in SUBSETS if name in files or name in archives]):
        raise DataError(f"{root} holds none of OVDEval's subsets.")
    parts = {}
    for name in [Wanted(split).choose(root, present) or ""] if split else present:
        folder = images and (images / name if (images / name).is_dir() else images)
        arranged = folder or any((home / name).is_dir() for home in homes)
        if name in archives and not (arranged and name in files):
            contents = unpacked(archives[name])
            files.setdefault(name, next(contents.rglob(f"{name}.json"), root / f"{name}.json"))
            folder = folder or next(
                (file.parent for file in files_in(contents, *IMAGE_SUFFIXES, deep=True)), None
            )
        parts[name] = _prompted(name, read_dataset(files[name], images=folder, open_images=False))
    return parts


def _prompted(subset: str, dataset: Dataset) -> Dataset:
    """The authors choose the prompt by the file's name."""
    if subset not in _ASKED_EVERY_CLASS or all(sample.asked is None for sample in dataset.samples):
        return dataset
    every_class = tuple(range(len(dataset.classes)))
    return replace(dataset, samples=[replace(sample, asked=every_class) for sample in dataset.samples])
