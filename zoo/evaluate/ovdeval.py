"""The OVDEval benchmark (Yao et al., AAAI 2024): its subsets, their prompts and the published results."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from zoo.data import DataError, Dataset, read_dataset
from zoo.data.archives import is_archive, unpacked
from zoo.data.reading import json_files
from zoo.data.splits import Wanted
from zoo.data.walking import entries, files_in
from zoo.evaluate.evaluation import averaged
from zoo.folders import IMAGE_SUFFIXES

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


@cache
def paper() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("ovdeval.toml").read_text("utf-8"))


def download(split: str | None) -> Path:
    from zoo import hub

    wanted = [Wanted(split).choose(Path(REPO), SUBSETS[1:])] if split else SUBSETS
    return hub.download_dataset(REPO, lambda name: _subset_in(name) in wanted)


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
            name: {"NMS-AP": suppressed / 100, "AP": plain / 100}
            for name, (suppressed, plain) in rows.items()
            if name in subsets
        }
        for model, rows in paper()["results"].items()
    }


def is_whole(parts: Mapping[str, Dataset]) -> bool:
    """Whether each subset has as many images as in the paper."""
    return all(len(dataset) == paper()["images"].get(name) for name, dataset in parts.items())


def is_in(path: Path) -> bool:
    """Whether that is a folder with the benchmark."""
    if not path.is_dir():
        return False
    archives = [file for file in entries(path) if is_archive(file) and _subset_in(file.name)]
    return bool(archives) or len({name.lower() for name in json_files(path)} & set(SUBSETS)) > 1


def read_subsets(root: Path, split: str | None, images: Path | None) -> dict[str, Dataset]:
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
        parts[name] = prompted(name, read_dataset(files[name], images=folder, open_images=False))
    return parts


def prompted(subset: str, dataset: Dataset) -> Dataset:
    """The authors choose the prompt by the file's name."""
    if subset not in _ASKED_EVERY_CLASS or all(sample.asked is None for sample in dataset.samples):
        return dataset
    every_class = tuple(range(len(dataset.classes)))
    return replace(dataset, samples=[replace(sample, asked=every_class) for sample in dataset.samples])


def _subset_in(name: str) -> str | None:
    """Of a file such as `color.tar.gz`, `annotations/color.json` or `images/color/a.jpg`."""
    return next(
        (stem for part in name.lower().split("/") if (stem := part.partition(".")[0]) in SUBSETS), None
    )
