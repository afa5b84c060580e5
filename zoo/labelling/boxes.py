"""What `zoo label` makes of an image: boxes, or masks, under the names of classes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.boxes import area, non_maximum_suppression
from zoo.errors import ImageError, QueryError
from zoo.labelling.sheet import Mark
from zoo.labelling.workspace import Record
from zoo.sources import Source

if TYPE_CHECKING:
    from zoo.detections import Detections
    from zoo.detector import Detector


def class_of_each(queries: Sequence[str], wordings: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """A query is a class of its own, unless `wordings` makes it a phrase of another."""
    classes = {query: query.strip() for query in queries}
    given: dict[str, str] = {}
    for name, phrases in wordings.items():
        for phrase in phrases:
            if given.setdefault(phrase, name) != name:
                raise QueryError(f"--class gives {phrase!r} to both {given[phrase]!r} and {name!r}.")
    classes |= given
    for name in classes.values():
        if not name.replace("\xa0", " ").isprintable():
            raise QueryError(f"The class {name!r} has a control character, which data sets cannot hold.")
    return classes


@dataclass(frozen=True)
class Boxes:
    class_of: Mapping[str, str]
    """For each query."""
    settings: Mapping[str, Any]
    """As for `Detector.predict`."""

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(self.class_of.values()))

    def identity(self) -> dict[str, Any]:
        merged = {query: name for query, name in self.class_of.items() if name != query.strip()}
        options = {"--class": merged or None}
        options |= {"--not" if key == "rivals" else f"--{key}": value for key, value in self.settings.items()}
        return {"queries": list(self.class_of)} | {k: v for k, v in options.items() if v is not None}

    def __call__(
        self, detector: "Detector", images: Iterable[Source], on_error: Callable[[ImageError], None]
    ) -> Iterator[Record]:
        results = detector.predict_many(images, list(self.class_of), on_error=on_error, **self.settings)
        return (self._record(found, detector.entry.nms_iou) for found in results)

    def _record(self, found: "Detections", max_iou: float) -> Record:
        names = np.array([self.class_of[label] for label in found.labels], object)
        boxes = found.boxes.astype(np.float64).round(2)
        kept = area(boxes) > 0
        for name in set(names):
            rows = np.flatnonzero(kept & (names == name))
            if len({found.labels[row] for row in rows}) > 1:  # Two phrases may have found one object.
                kept[rows] = non_maximum_suppression(boxes[rows], max_iou)
        scores = found.scores.astype(np.float64).round(4)
        record = replace(found, boxes=boxes, scores=scores, labels=list(names))[kept].to_dict()
        return {key: record[key] for key in ("width", "height", "detections")}


def marks(record: Record) -> list[Mark]:
    return [Mark(one["label"], one["score"], one["box"], one.get("mask")) for one in record["detections"]]
