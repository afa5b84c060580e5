"""The phrases that a data set's classes are asked for by, and which of them a model refuses."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from zoo.data import Dataset, Sample
from zoo.errors import QueryError, UsageError, suggestion

if TYPE_CHECKING:
    from zoo.detector import Detector

Wordings = Mapping[str, Sequence[str]]


def parse_wordings(options: Sequence[str]) -> dict[str, list[str]]:
    """From `--class vehicle=car,truck`."""
    wordings: dict[str, list[str]] = {}
    for option in options:
        name, _, text = option.rpartition("=")
        phrases = [phrase.strip() for phrase in text.split(",")]
        if not name.strip() or not all(phrases):
            raise UsageError(f"--class {option!r} must be NAME=PHRASE, or NAME=PHRASE,PHRASE for several.")
        wordings[name.strip()] = list(dict.fromkeys([*wordings.get(name.strip(), ()), *phrases]))
    return wordings


def check_wordings(wordings: Wordings, datasets: Sequence[Dataset]) -> None:
    classes = {name for dataset in datasets for name in dataset.classes}
    for name in wordings:
        if name not in classes:
            raise UsageError(
                f"--class names {name!r}, which the data set does not have.{suggestion(name, classes)}"
            )


def questions(dataset: Dataset, wordings: Wordings) -> list[dict[str, list[int]]]:
    """For each sample: its queries in order, each with the classes or expressions that it stands for."""

    def of_classes(numbers: Sequence[int]) -> dict[str, list[int]]:
        names = ((number, dataset.classes[number]) for number in numbers)
        return _grouped([(phrase, number) for number, name in names for phrase in wordings.get(name, [name])])

    def of(sample: Sample) -> dict[str, list[int]]:
        if sample.expressions:
            return _grouped([(item.text, position) for position, item in enumerate(sample.expressions)])
        return every_class if sample.asked is None else of_classes(sample.asked)

    every_class = of_classes(range(len(dataset.classes)))
    return [of(sample) for sample in dataset.samples]


def refusals(detector: "Detector", queries: Sequence[str], raw: bool) -> dict[str, str]:
    """The queries that the model will not take, with its reasons. No image is looked at."""
    try:
        if queries:
            detector.predict_many([], queries, raw=raw)
    except QueryError as error:
        if len(queries) == 1:
            return {queries[0]: str(error)}
        half = len(queries) // 2
        return refusals(detector, queries[:half], raw) | refusals(detector, queries[half:], raw)
    return {}


def _grouped(pairs: Sequence[tuple[str, int]]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for phrase, number in pairs:
        grouped.setdefault(phrase, []).append(number)
    return grouped
