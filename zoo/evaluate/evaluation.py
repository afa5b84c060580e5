"""One model's, or one file's, result on a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.data import Dataset
from zoo.data.pictures import inspect
from zoo.errors import UsageError
from zoo.evaluate.referring import Answers
from zoo.evaluate.results import read_results
from zoo.evaluate.running import Progress, Protocol, Run, no_progress, run_model
from zoo.evaluate.scoring import Scores, checked_metric, score
from zoo.evaluate.wording import check_wordings

if TYPE_CHECKING:
    from zoo.detector import Detector

_RESAMPLES = 200
_DEVIATIONS = 1.96


@dataclass(frozen=True, eq=False)
class Evaluation:
    dataset: Dataset
    run: Run
    scores: Scores | Answers

    @classmethod
    def of(cls, dataset: Dataset, run: Run, protocol: Protocol) -> "Evaluation":
        if dataset.is_referring:
            if run.threshold and any(np.isnan(one.scores).any() for one in run.found):
                raise UsageError("These predictions have no confidence scores, so they take no threshold.")
            return cls(dataset, run, Answers(dataset, run.found))
        return cls(dataset, run, score(dataset, run.found, protocol.metric, masks=protocol.masks))

    @cached_property
    def summary(self) -> dict[str, float]:
        return self.scores.summary(self.run.threshold)

    @cached_property
    def per_class(self) -> dict[str, dict[str, Any]]:
        return self.scores.per_class(self.run.threshold)

    def resampled(self, seed: int) -> dict[str, np.ndarray]:
        """Each figure on draws of the images with replacement. One seed gives every model the same draws."""
        samples, random = self.dataset.samples, np.random.default_rng(seed)
        by_name = np.array(sorted(range(len(samples)), key=lambda position: samples[position].name))
        draws = (by_name[random.integers(len(samples), size=len(samples))] for _ in range(_RESAMPLES))
        figures = [
            self.scores.summary(self.run.threshold, np.bincount(draw, minlength=len(samples)))
            for draw in draws
        ]
        return {
            name: np.array([one.get(name, value) for one in figures]) for name, value in self.summary.items()
        }


def evaluate(
    detector: "Detector", dataset: Dataset, protocol: Protocol | None = None, progress: Progress = no_progress
) -> Evaluation:
    """Run a detector on a data set from `read_dataset`, and score it."""
    protocol = protocol or Protocol()
    metric = checked_metric(dataset, protocol.metric, protocol.masks)
    return Evaluation.of(dataset, run_model(detector, dataset, metric, protocol, progress), protocol)


def evaluate_file(path: Path, dataset: Dataset, protocol: Protocol, limit: int | None = None) -> Evaluation:
    """Score predictions in COCO's results format. No image is opened."""
    part = first(dataset, limit)
    checked_metric(part, protocol.metric, protocol.masks)
    found = read_results(path, dataset, masks=protocol.masks)[:limit]
    return Evaluation.of(part, Run(found, protocol.threshold or 0), protocol)


def ready(datasets: Mapping[str, Dataset], protocol: Protocol, limit: int | None) -> dict[str, Dataset]:
    """The data sets with their images opened. What would stop a run does so here, before a model loads."""
    check_wordings(protocol.wordings, list(datasets.values()))
    parts = {name: first(dataset, limit) for name, dataset in datasets.items()}
    for part in parts.values():
        checked_metric(part, protocol.metric, protocol.masks)
    return {name: inspect(part) for name, part in parts.items()}


def first(dataset: Dataset, limit: int | None) -> Dataset:
    return replace(dataset, samples=dataset.samples[:limit])


def averaged(figures: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The plain mean of each figure that all have."""
    names = [name for name in figures[0] if all(name in one for one in figures)]
    return {name: sum(one[name] for one in figures) / len(figures) for name in names}


def margin(resampled: np.ndarray) -> float:
    """Half of a 95% interval. Percentiles would be off centre: a draw that lacks a rare class shifts AP."""
    return _DEVIATIONS * float(resampled.std())


def headline(figures: Mapping[str, Any]) -> str:
    """The figure that models are ranked by."""
    return next(name for name in ("NMS-AP", "AP", "Acc@0.5", "F1") if name in figures)
