"""From detections to the objects of a picture, each with its attribute, clothes and relations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from zoo.boxes import area, containment, iou
from zoo.pseudo.nouns import Role
from zoo.pseudo.relations import relations_among

Size = tuple[int, int]
"""(width, height)"""
RoleOf = Callable[[str], Role]

SAME_BOX = 0.5
_SMALLEST_SHARE = 1 / 64
_MOST_OVERLAP = 0.4
_SURE_ATTRIBUTE = 0.3
_WORN_SHARE = 0.75


class Sighting(NamedTuple):
    """A detection, with the best attribute at its box."""

    noun: str
    score: float
    box: Sequence[float]
    attribute: str | None = None
    attribute_score: float = 0


@dataclass(frozen=True, eq=False)
class Object:
    noun: str
    role: Role
    score: float
    box: Sequence[float]
    attribute: str | None = None
    clothes: tuple["Object", ...] = ()
    relations: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.attribute} {self.noun}" if self.attribute else self.noun


def objects_in(
    sightings: Sequence[Sighting], described: Sequence[Sighting], size: Size, role_of: RoleOf
) -> list[Object]:
    """People and then things, grouped by noun. `described` offers the attributes, and may be `sightings`."""
    offers = [_without_its_attribute(one) for one in _apart(_sound(described), role_of)]
    found = [
        Object(one.noun, role_of(one.noun), one.score, one.box, _attribute_of(one, offers))
        for one in prominent(sightings, size, role_of)
    ]
    found.sort(key=lambda one: one.role)
    kinds: dict[str, list[Object]] = {}
    for one in found:
        if not one.role.is_worn:
            clothes = tuple(other for other in found if _wears(one, other))
            kinds.setdefault(one.noun, []).append(replace(one, clothes=clothes))
    return [
        replace(one, relations=relations)
        for kind in kinds.values()
        for one, relations in zip(kind, relations_among(boxes_of(kind), size), strict=True)
    ]


def prominent(sightings: Sequence[Sighting], size: Size, role_of: RoleOf) -> list[Sighting]:
    """Without small people and things, and without any that a surer one of its group overlaps."""
    sound = _sound(sightings)
    large = area(boxes_of(sound)) >= _SMALLEST_SHARE * size[0] * size[1]
    return _apart(
        [one for one, ok in zip(sound, large, strict=True) if ok or role_of(one.noun).is_worn], role_of
    )


def targets(objects: Sequence[Object], count: int) -> list[Object]:
    """The surest people, and the surest things for any places left over. The order stays."""
    best = sorted(objects, key=lambda one: (one.role, -one.score))[:count]
    return [one for one in objects if one in best]


def boxes_of(things: Sequence[Sighting | Object]) -> np.ndarray:
    return np.array([one.box for one in things], float).reshape(-1, 4)


def _sound(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Those with an area, once a left or top edge at 0 has moved to 1, as in the authors' code."""
    moved = (one._replace(box=[one.box[0] or 1, one.box[1] or 1, *one.box[2:]]) for one in sightings)
    return [one for one in moved if one.box[0] < one.box[2] and one.box[1] < one.box[3]]


def _apart(sightings: Sequence[Sighting], role_of: RoleOf) -> list[Sighting]:
    """Unlike in non-maximum suppression, a box that is dropped still drops others."""
    groups = np.array([min(role_of(one.noun), Role.HEAD) for one in sightings])  # All clothes are one group.
    ranks = np.argsort(np.argsort([-one.score for one in sightings], kind="stable"))
    boxes = boxes_of(sightings)
    beaten = (iou(boxes, boxes) > _MOST_OVERLAP) & (groups[:, None] == groups) & (ranks[:, None] > ranks)
    return [one for one, lost in zip(sightings, beaten.any(axis=1), strict=True) if not lost]


def _without_its_attribute(offer: Sighting) -> Sighting:
    """As in the authors' code, "red wine" with the attribute "red" describes "wine"."""
    return offer._replace(noun=offer.noun.replace(f"{offer.attribute} ", "")) if offer.attribute else offer


def _attribute_of(sighting: Sighting, offers: Sequence[Sighting]) -> str | None:
    sure = [one for one in offers if one.noun == sighting.noun and one.attribute_score > _SURE_ATTRIBUTE]
    rows = np.flatnonzero(iou(boxes_of([sighting]), boxes_of(sure))[0] > SAME_BOX)
    return sure[rows[-1]].attribute if len(rows) else None


def _wears(person: Object, garment: Object) -> bool:
    if person.role is not Role.PERSON or not garment.role.is_worn:
        return False
    down = ((garment.box[1] + garment.box[3]) / 2 - person.box[1]) / (person.box[3] - person.box[1])
    in_place = {Role.HEAD: down < 1 / 4, Role.LEGS: down > 1 / 2}.get(garment.role, True)
    return in_place and containment(boxes_of([garment]), boxes_of([person])).item() > _WORN_SHARE
