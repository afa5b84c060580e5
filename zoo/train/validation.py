"""Measuring the weights so far as a user would meet them: from a file, through a `Detector`."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from zoo.catalogue import Entry
from zoo.checkpoint import Checkpoint
from zoo.data import Dataset, Sample
from zoo.detector import Detector
from zoo.errors import QueryError, WeightsError
from zoo.evaluate import Found, score
from zoo.evaluate.referring import Answers
from zoo.exporting import kept_settings
from zoo.nn.weights import write_tensors
from zoo.obtaining import WEIGHT_FILES
from zoo.runtimes.base import Runtime
from zoo.train.sampling import images_per_class
from zoo.train.trainer import Trainer

GROUPS = {"rare": 10, "common": 100, "frequent": np.inf}
"""The most training images that a class of each group is in. These are LVIS's limits."""

_DETECTIONS = 300


def trained_entry(trainer: Trainer[Any]) -> Entry:
    """What was measured on other weights does not pass to these."""
    entry = trainer.entry
    settings = kept_settings(entry) | {"measured_precisions": [], "verified": "real"}
    for name in ("accuracy", "licence", "threshold", "calibration", "judging"):
        settings.pop(name, None)
    return Entry.of(entry.name, entry.family, {**settings, **trainer.settings()})


def draft_model(trainer: Trainer[Any], folder: Path, *, write: bool) -> Checkpoint:
    weights, files = folder / WEIGHT_FILES[0], trainer.files()
    if write:
        write_tensors({name: tensor.cpu() for name, tensor in trainer.tensors().items()}, weights, {})
        for name, path in files.items():
            shutil.copyfile(path, folder / name)
    return Checkpoint(trained_entry(trainer), folder, weights, files.get("tokenizer.json"))


def validate(
    checkpoint: Checkpoint, runtime: Runtime, dataset: Dataset, training: Dataset, accelerator: Accelerator
) -> dict[str, Any]:
    """The `figures`. For classes also the best `threshold`, and the figures of `classes` and `groups`."""
    detector = Detector(checkpoint.model_class(checkpoint, runtime))
    if unseen := sorted(set(training.classes) - set(dataset.classes)):
        dataset = replace(dataset, classes=(*dataset.classes, *unseen), frequencies=())
    rows = np.array_split(np.arange(len(dataset)), accelerator.num_processes)[accelerator.process_index]
    try:
        found = gather_object(_predict(detector, [dataset.samples[row] for row in rows], dataset))
    except WeightsError as error:  # The model has loaded, so its results are not finite.
        raise FloatingPointError from error
    if dataset.is_referring:
        return {"figures": Answers(dataset, found).summary(0)}

    scores = score(dataset, found)
    threshold = scores.best_threshold() or checkpoint.entry.threshold
    seen = dict(zip(training.classes, images_per_class(training).tolist(), strict=True))
    classes = {}
    for name, figures in scores.per_class(threshold).items():
        group = next(group for group, most in GROUPS.items() if seen.get(name, 0) <= most)
        classes[name] = {"group": group, "training_images": seen.get(name, 0), **figures}
    groups = {}
    for group in GROUPS:
        if members := [one for one in classes.values() if one["group"] == group and "AP" in one]:
            means = {key: float(np.mean([one[key] for one in members])) for key in ("AP", "AP50", "AP75")}
            groups[group] = {"classes": len(members), **means}
    figures = {f"AP{group[0]}": means["AP"] for group, means in groups.items() if len(groups) > 1}
    figures = scores.summary(threshold) | figures
    return {"figures": figures, "threshold": threshold, "groups": groups, "classes": classes}


def _predict(detector: Detector, samples: Sequence[Sample], dataset: Dataset) -> list[Found]:
    if dataset.is_referring:
        return [_best_guesses(detector, sample) for sample in samples]
    queries = None if detector.classes else dataset.classes
    results = detector.predict_many((one.path for one in samples), queries, threshold=0, top=_DETECTIONS)
    return [Found.of(detections, dataset.classes) for detections in results]


def _best_guesses(detector: Detector, sample: Sample) -> Found:
    guesses = {}
    for number, expression in enumerate(sample.expressions):
        with suppress(QueryError):  # What the model refuses counts as a miss.
            if found := detector.predict(sample.path, expression.text, threshold=0, top=1):
                guesses[number] = np.append(found.boxes[0], found.scores[0])
    table = np.reshape(list(guesses.values()), (-1, 5))
    return Found(table[:, :4], table[:, 4], np.array(list(guesses)))
