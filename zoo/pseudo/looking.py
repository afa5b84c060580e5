"""What `zoo pseudo` makes of an image: its prominent objects, each with its best attribute."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.boxes import iou
from zoo.errors import ImageError, UsageError
from zoo.labelling.workspace import Record
from zoo.notes import note
from zoo.pseudo.nouns import Role, everyday_nouns, role_of
from zoo.pseudo.scene import SAME_BOX, Sighting, boxes_of, prominent
from zoo.query.grammar import read
from zoo.query.reading import plain
from zoo.query.words import meanings
from zoo.sources import Source

if TYPE_CHECKING:
    from zoo.detections import Detections
    from zoo.detector import Detector


@dataclass(frozen=True)
class Looking:
    nouns: Sequence[str]
    kind: str
    """Of the attributes: "colour", "material" or "none"."""
    threshold: float

    @classmethod
    def of(cls, detector: "Detector", typed: Sequence[str], kind: str, threshold: float | None) -> "Looking":
        entry = detector.entry
        if not entry.family.gives_confidence:
            raise UsageError(f"{entry.name} gives no confidence, so it cannot tell what is in a picture.")
        if entry.assumes_presence and not typed:
            raise UsageError(
                f"{entry.name} points at something even when the thing is absent. "
                "Name nouns that every picture has, or choose another model."
            )
        nouns = list(dict.fromkeys(map(plain, typed or detector.classes or everyday_nouns())))
        worn = [noun for noun in nouns if role_of(noun).is_worn]
        if typed and worn and all(role_of(noun) is not Role.PERSON for noun in nouns):
            problem = f"Clothes only describe people, so {worn[0]!r} needs a noun such as 'person' beside it."
            if worn == nouns:
                raise UsageError(problem)
            note(problem)
        if detector.classes and kind != "none":
            note(f"{entry.name} has fixed classes, so the queries have no {kind}.")
            kind = "none"
        return cls(nouns, kind, entry.threshold if threshold is None else threshold)

    def identity(self) -> dict[str, Any]:
        return {"nouns": sorted(self.nouns), "--attribute": self.kind, "--threshold": self.threshold}

    def __call__(
        self, detector: "Detector", images: Iterable[Source], on_error: Callable[[ImageError], None]
    ) -> Iterator[Record]:
        detector.predict_many([], self.nouns, threshold=self.threshold)  # Refuses a bad request at once.
        return self._records(detector, images, on_error)

    def _records(
        self, detector: "Detector", images: Iterable[Source], on_error: Callable[[ImageError], None]
    ) -> Iterator[Record]:
        for image in images:
            try:
                yield self._record(detector, image.read())
            except ImageError as error:
                on_error(error)

    def _record(self, detector: "Detector", image: Source) -> Record:
        found = detector.predict(image, self.nouns, threshold=self.threshold)
        rows = zip(found.labels, found.scores.tolist(), found.boxes.astype(float).round(2), strict=True)
        seen = [Sighting(noun, round(score, 4), box.tolist()) for noun, score, box in rows]
        seen = prominent(seen, (found.width, found.height), role_of)
        # A colour said of a person would be taken for that of their skin. Their clothes describe them.
        nouns = sorted({one.noun for one in seen if role_of(one.noun) is not Role.PERSON})
        values = [] if self.kind == "none" else sorted(set(meanings(self.kind).values()))
        if asked := {_phrase(value, noun): (value, noun) for noun in nouns for value in values}:
            judged = detector.predict(image, asked, threshold=self.threshold)  # The features are reused.
            seen = [_described(one, judged, asked) for one in seen]
        return {"width": found.width, "height": found.height, "sightings": [one._asdict() for one in seen]}


@cache
def _phrase(attribute: str, noun: str) -> str:
    """The zoo takes "black bear" for a name, and would not judge its colour."""
    return f"{attribute} {noun}" if read(f"{attribute} {noun}") else f"{attribute} colored {noun}"


def _described(sighting: Sighting, judged: "Detections", asked: Mapping[str, tuple[str, str]]) -> Sighting:
    """An attribute's score is its share among those that the detector accepts at the box."""
    scores = Counter[str]()
    for row in np.flatnonzero(iou(boxes_of([sighting]), judged.boxes)[0] > SAME_BOX):
        attribute, noun = asked[judged.labels[row]]
        if noun == sighting.noun:
            scores[attribute] = max(scores[attribute], judged.scores[row].item())
    if not scores.total():
        return sighting
    ((best, score),) = scores.most_common(1)
    return sighting._replace(attribute=best, attribute_score=round(score / scores.total(), 4))
