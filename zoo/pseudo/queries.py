"""Wording an object in every way that the templates allow, and drawing some of a picture's queries."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zoo.labelling.workspace import Record
from zoo.pseudo.nouns import Role, names_anybody, role_of
from zoo.pseudo.relations import relations_among
from zoo.pseudo.scene import Object, Sighting, Size, boxes_of, objects_in, targets

_PREPOSITIONS = dict.fromkeys(("left", "right"), "on") | dict.fromkeys(
    ("front", "behind", "middle", "center"), "in"
)
# O is the object, R a relation, P that relation as a place ("on the left"), and C a garment.
_WITH_RELATION = "OR OP RO".split()
_WITH_GARMENT = "OC CO".split()
_WITH_BOTH = "OCR ORC COR CRO ROC RCO OCP OPC COP".split()


class Query(NamedTuple):
    text: str
    target: Object
    relation: str | None = None
    garment: Object | None = None


def queries_for(target: Object) -> Iterator[Query]:
    def worded(templates: Sequence[str], relation: str | None, garment: Object | None) -> Iterator[Query]:
        parts = {"O": target.name, "R": relation or "", "C": garment.name if garment else ""}
        if relation in _PREPOSITIONS:
            parts["P"] = f"{_PREPOSITIONS[relation]} the {relation}"
        for template in templates:
            if parts.keys() >= set(template):
                yield Query(" ".join(parts[letter] for letter in template), target, relation, garment)

    yield Query(target.name, target)
    for relation in target.relations:
        yield from worded(_WITH_RELATION, relation, None)
    for garment in target.clothes:
        yield from worded(_WITH_GARMENT, None, garment)
    for relation in target.relations:
        for garment in target.clothes:
            yield from worded(_WITH_BOTH, relation, garment)


def fitting(query: Query, objects: Sequence[Object], size: Size) -> list[Object]:
    """The objects that the query may mean. An attribute that was not seen may be the one that it names."""
    kind = [one for one in objects if _may_share_a_noun(one, query.target)]
    return [
        one
        for one, relations in zip(kind, relations_among(boxes_of(kind), size), strict=True)
        if _may_look_like(one, query.target)
        and (query.relation is None or query.relation in relations)
        and (query.garment is None or any(_may_pass_for(worn, query.garment) for worn in one.clothes))
    ]


@dataclass(frozen=True, kw_only=True)
class Generator:
    """From what was seen in a picture to its queries. The defaults are the authors' for RefCOCO."""

    objects: int = 3
    queries: int = 6
    seed: int = 0
    keep_ambiguous: bool = False

    def __call__(self, record: Record) -> list[Query]:
        """The draw depends on this picture alone, so a set can grow without changing."""
        pool = self.pool(record)
        random = np.random.default_rng([self.seed, zlib.crc32(json.dumps(record).encode())])
        return [pool[row] for row in sorted(random.permutation(len(pool))[: self.queries])]

    def pool(self, record: Record) -> list[Query]:
        size, objects = (record["width"], record["height"]), objects_of(record)
        pool = [query for target in targets(objects, self.objects) for query in queries_for(target)]
        # Two shoes give the same words twice.
        pool = list({(query.text, query.target): query for query in pool}.values())
        return [q for q in pool if self.keep_ambiguous or fitting(q, objects, size) == [q.target]]


def objects_of(record: Record) -> list[Object]:
    sightings = [Sighting(**one) for one in record["sightings"]]
    return objects_in(sightings, sightings, (record["width"], record["height"]), role_of)


def _may_share_a_noun(one: Object, other: Object) -> bool:
    if one.role is other.role is Role.PERSON and (names_anybody(one.noun) or names_anybody(other.noun)):
        return True
    return one.noun == other.noun


def _may_look_like(one: Object, named: Object) -> bool:
    return None in (one.attribute, named.attribute) or one.attribute == named.attribute


def _may_pass_for(worn: Object, named: Object) -> bool:
    return worn.noun == named.noun and _may_look_like(worn, named)
