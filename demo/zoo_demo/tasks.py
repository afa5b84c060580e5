"""What a visitor can ask of a model, given the abilities that it declares."""

import csv
from collections.abc import Sequence
from enum import StrEnum

from zoo.catalogue import Entry
from zoo.errors import QueryError
from zoo.family import VOCABULARIES, Ability, Mode
from zoo.query.reading import distinct
from zoo_demo import limits


class Task(StrEnum):
    FIND = "Find things"
    SEMANTIC = "Label every pixel"
    PANOPTIC = "Things and stuff"
    GROUND = "Ground a caption"
    ASK = "Ask a question"


MODES = {Task.SEMANTIC: Mode.SEMANTIC, Task.PANOPTIC: Mode.PANOPTIC}
_NEEDS = {
    Task.FIND: set(VOCABULARIES),
    Task.SEMANTIC: {Ability.SEGMENTATION},
    Task.PANOPTIC: {Ability.SEGMENTATION},
    Task.GROUND: {Ability.CAPTIONS},
    Task.ASK: {Ability.QUESTIONS},
}


def tasks_of(entry: Entry) -> list[Task]:
    return [task for task, abilities in _NEEDS.items() if abilities & set(entry.abilities)]


def task_for(entry: Entry, wanted: object) -> Task:
    """The wanted task if the model can do it, or else the first that it can."""
    offered = tasks_of(entry)
    return next((task for task in offered if task == wanted), offered[0])


def masks_are_optional(task: Task) -> bool:
    """Any model can have them, from the provider."""
    return task in (Task.FIND, Task.GROUND)


def has_only_classes(entry: Entry) -> bool:
    return Ability.FIXED_CLASSES in entry.abilities and Ability.OPEN_VOCABULARY not in entry.abilities


def read_text(text: object, task: Task) -> tuple[str, ...]:
    """Queries are parted by commas or lines, except within double quotes. A sentence is taken whole."""
    typed = str(text or "").strip()
    if task in (Task.GROUND, Task.ASK):
        if not typed:
            raise QueryError(f"Type a {'question' if task == Task.ASK else 'caption'} first.")
        return within_limits([typed])
    try:
        rows = [next(csv.reader([line], skipinitialspace=True, strict=True)) for line in typed.splitlines()]
    except csv.Error as error:
        raise QueryError("A double quote must enclose a whole phrase, and be closed.") from error
    return within_limits([query for row in rows for cell in row if (query := cell.strip())])


def within_limits(queries: Sequence[str]) -> tuple[str, ...]:
    listed = distinct(queries)
    if len(listed) > limits.QUERIES:
        raise QueryError(f"That is {len(listed):,} queries, and the limit is {limits.QUERIES}.")
    if (longest := max(map(len, listed), default=0)) > limits.QUERY_CHARACTERS:
        raise QueryError(f"A query has {longest:,} characters, and the limit is {limits.QUERY_CHARACTERS}.")
    return listed


def within_range(threshold: float | None) -> float:
    """The slider's number can be typed, or deleted."""
    return min(max(float(threshold or 0), 0), 1)
