"""The one form that every data set takes in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Id = int | str


class Expression(NamedTuple):
    text: str
    box: tuple[float, float, float, float] | None
    """The one thing that it refers to, or None if it matches nothing in the image."""
    source: str = ""
    """The part of the data set that it belongs to, such as "refcoco_val"."""
    id: Id = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """One image and its labels. The arrays are parallel, and those left out are filled in."""

    id: Id
    name: str
    """The image's file, as the annotations name it, with forward slashes."""
    path: Path = Path()
    width: int = 0
    height: int = 0
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    """(N, 4) as `[x0, y0, x1, y1]`, in pixels of the upright image. Each has an area; none is clipped."""
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    """Positions in `Dataset.classes`."""
    crowd: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Regions of many objects. Finding something there is neither right nor wrong."""
    difficult: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Single objects that need not be found, as in Pascal VOC."""
    areas: np.ndarray = field(default_factory=lambda: np.empty(0))
    shapes: Sequence[Any] = ()
    """For each box, COCO's polygons or run lengths, or None. `zoo.data.shapes` turns them into masks."""
    asked: tuple[int, ...] | None = None
    """OVDEval's `text`, then its `neg_text`: the only classes to ask of this image."""
    absent: frozenset[int] | None = None
    """LVIS: the classes known to be absent. Any other class without a box was not looked for."""
    incomplete: frozenset[int] = frozenset()
    """LVIS: the classes of which some objects have no box."""
    expressions: tuple[Expression, ...] = ()
    turned: int = 1
    """The EXIF orientation by which the labels were turned, if they were made on the stored pixels."""

    def __post_init__(self) -> None:
        boxes = np.asarray(self.boxes, np.float64).reshape(-1, 4)
        count = len(boxes)
        filled = {
            "boxes": boxes,
            "classes": np.asarray(self.classes, np.intp),
            "crowd": np.asarray(self.crowd, bool) if len(self.crowd) else np.zeros(count, bool),
            "difficult": np.asarray(self.difficult, bool) if len(self.difficult) else np.zeros(count, bool),
            "areas": np.asarray(self.areas)
            if len(self.areas)
            else (boxes[:, 2:] - boxes[:, :2]).prod(axis=1),
            "shapes": tuple(self.shapes) or (None,) * count,
        }
        for name, value in filled.items():
            object.__setattr__(self, name, value)

    @property
    def ignored(self) -> np.ndarray:
        """The boxes that a detector need not find."""
        return self.crowd | self.difficult


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """`dataclasses.replace(dataset, samples=...)` gives a part of it."""

    path: Path
    """The annotation file or folder that was read."""
    samples: Sequence[Sample] = field(repr=False)
    classes: tuple[str, ...] = field(default=(), repr=False)
    """Distinct names. Referring expressions have none."""
    class_ids: Mapping[Id, int] = field(default_factory=dict, repr=False)
    """From the file's category ids to positions in `classes`. Ids that share a name share a class."""
    frequencies: tuple[str, ...] = field(default=(), repr=False)
    """LVIS: "r", "c" or "f" for each class."""
    split: str | None = None
    """The one that was read."""
    splits: tuple[str, ...] = ()
    """All that could be."""
    labelled_by: str | None = None
    """The model that made the labels, in a set that `zoo label` or `zoo pseudo` wrote."""

    @property
    def is_referring(self) -> bool:
        return any(sample.expressions for sample in self.samples)

    def __len__(self) -> int:
        return len(self.samples)
