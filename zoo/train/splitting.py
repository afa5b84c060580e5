"""From what the user named to images for training and for validation."""

import hashlib
import json
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data import DataError, Dataset, Sample, read_dataset
from zoo.data.splits import matching
from zoo.errors import ImageError
from zoo.notes import note
from zoo.sources import Source
from zoo.train.sampling import images_per_class

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 1000
_FEWEST_TO_SPLIT = 20


def read_parts(
    path: Path, split: str | None, images: Path | None, val: Path | None, val_split: str | None
) -> tuple[Dataset, Dataset]:
    """Unless it is named, validation is the data set's own split of that name, or else a tenth of it."""
    training = read_dataset(path, split=split, images=images, prefer=["train", "trainval"])
    _require_labels(training, "train on")
    if val or val_split:
        validation = _read_validation(val or path, val_split, images)
        _require_labels(validation, "validate on")
        if shared := len(validation) - len(_without(validation, training.samples)):
            note(f"{shared} validation images are also trained on, so the figures will be too good.")
        return training, validation
    if len(names := matching("val", training.splits)) == 1 and names[0] != training.split:
        validation = _read_validation(path, names[0], images)
        parts = (
            (training, _without(validation, training.samples))
            if training.split
            else (_without(training, validation.samples), validation)
        )
        if all(any(map(_is_labelled, part.samples)) for part in parts):
            return parts
    return _hold_out(training)


def require_readable(samples: Sequence[Sample]) -> None:
    """A file that is cut short has a sound header, and would otherwise stop the run much later."""

    def fault(sample: Sample) -> ImageError | None:
        try:
            Source.of(sample.path).picture(resolution=1, colour_profile=False)
        except ImageError as error:
            return error
        return None

    with ThreadPoolExecutor(4) as pool:
        faults = list(filter(None, pool.map(fault, samples)))
    if faults:
        raise ImageError(f"{faults[0]}{f' Nor can {len(faults) - 1} more be read.' if faults[1:] else ''}")


def digest(dataset: Dataset) -> str:
    """Of the labels and the images' names. It stays the same if the folder moves or a file is repaired."""
    total = hashlib.sha256(json.dumps(dataset.classes).encode())
    for sample in dataset.samples:
        # Plain values only: a stored run must match whatever fields and `repr` a later release has.
        expressions = [(one.text, one.box) for one in sample.expressions]
        arrays = [part.tolist() for part in (sample.boxes, sample.classes, sample.ignored)]
        total.update(json.dumps([sample.name, expressions, arrays]).encode())
    return total.hexdigest()


def _read_validation(path: Path, split: str | None, images: Path | None) -> Dataset:
    if images:
        with suppress(DataError):  # That folder may hold only the training images, as COCO's does.
            return read_dataset(path, split=split, images=images, prefer=["val"])
    return read_dataset(path, split=split, prefer=["val"])


def _hold_out(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """The same images whatever the seed, and never those that leave a class with none to learn from."""
    labelled = np.array([_is_labelled(sample) for sample in dataset.samples])
    left, held = images_per_class(dataset), list[Sample]()
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(dataset)) if labelled.sum() >= _FEWEST_TO_SPLIT else 0
    for rows in (np.flatnonzero(labelled), np.flatnonzero(~labelled)):
        wanted = len(held) + round(share * len(rows))
        for row in np.random.default_rng(0).permutation(rows):
            sample = dataset.samples[row]
            if len(held) < wanted and (left[classes := sample.classes[~sample.ignored]] > 1).all():
                left[classes] -= 1
                held.append(sample)
    if not any(map(_is_labelled, held)):
        note("There are too few labelled images to hold any out, so the figures are of those trained on.")
        return dataset, dataset
    note(f"There is no separate validation split, so {len(held)} of the {len(dataset)} images are held out.")
    return _without(dataset, held), replace(dataset, samples=held)


def _without(dataset: Dataset, others: Collection[Sample]) -> Dataset:
    paths = {sample.path.resolve() for sample in others}
    return replace(dataset, samples=[one for one in dataset.samples if one.path.resolve() not in paths])


def _is_labelled(sample: Sample) -> bool:
    return any(expression.box for expression in sample.expressions) or not sample.ignored.all()


def _require_labels(dataset: Dataset, purpose: str) -> None:
    if not any(map(_is_labelled, dataset.samples)):
        raise DataError(f"{dataset.path} has no labelled objects, so there is nothing to {purpose}.")
