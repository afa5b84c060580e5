"""Masks for given boxes, from a model that can make them or from the mask provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.catalogue import Entry
from zoo.engine import Engine, Job
from zoo.errors import QueryError, UsageError
from zoo.family import Ability
from zoo.masks import Masks
from zoo.query.plan import make_plan
from zoo.query.reading import Queries, distinct

if TYPE_CHECKING:
    from zoo.detector import Detector

_UNNAMED = "object"


@dataclass(frozen=True)
class Provider:
    """The model that makes masks for those that cannot. Neither function is called before it is needed."""

    entry: Callable[[], Entry]
    detector: Callable[[], "Detector"]


def read_boxes(boxes: Any, labels: Queries) -> tuple[np.ndarray, list[str]]:
    """A user's boxes as (N, 4), with a label for each."""
    wanted = "Give the boxes as rows of [x0, y0, x1, y1], in pixels of the upright image."
    try:
        rows = np.array(boxes.tolist() if hasattr(boxes, "tolist") else boxes, np.float32, ndmin=2)
    except (TypeError, ValueError) as error:
        raise UsageError(f"These boxes are not a table of numbers. {wanted}") from error
    if not rows.size:
        rows = rows.reshape(0, 4)
    if rows.shape[1:] != (4,):
        raise UsageError(f"The boxes have the shape {rows.shape}. {wanted}")
    if len(wrong := rows[~(np.isfinite(rows).all(axis=1) & (rows[:, 2:] >= rows[:, :2]).all(axis=1))]):
        raise UsageError(f"The box {wrong[0].tolist()} is not finite, or ends before it starts. {wanted}")
    if len(rows) and rows.max() <= 1 and (rows % 1).any():
        raise UsageError(f"These boxes look like fractions of the image. {wanted}")
    if labels is None or isinstance(labels, str):
        labels = [_UNNAMED if labels is None else labels] * len(rows)
    if len(names := list(labels)) != len(rows):
        raise QueryError(f"There are {len(rows)} boxes and {len(names)} labels. Give one for each, or none.")
    distinct(names)
    return rows, list(map(str, names))


def masks_for(engine: Engine, job: Job, boxes: np.ndarray, labels: Sequence[str]) -> Masks:
    """A box that stands under several labels is decoded once, unless the model reads the labels."""
    if not len(boxes):
        return Masks([], *job.size)
    model = engine.model
    phrases: dict[str, int] = {}
    columns = [0] * len(boxes)
    if Ability.OPEN_VOCABULARY in model.checkpoint.entry.abilities:
        make_plan(model, distinct(labels), True)  # Refuses what the model cannot read.
        columns = [phrases.setdefault(model.raw_phrase(label), len(phrases)) for label in labels]
    prompts, places = np.unique(np.column_stack([boxes, columns]), axis=0, return_inverse=True)
    masks = engine.mask_boxes(job, prompts[:, :4], prompts[:, 4].astype(np.intp), tuple(phrases))
    return masks[places.ravel()]
