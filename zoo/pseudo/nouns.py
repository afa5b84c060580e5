"""Which nouns are looked for, and the part that each plays."""

import tomllib
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from zoo.query.words import is_a, singular

_ANYBODY = ("person", "human")


class Role(IntEnum):
    """Clothes are in the order in which a person lists them."""

    PERSON, THING, HEAD, BODY, LEGS, FEET = range(6)

    @property
    def is_worn(self) -> bool:
        return self >= Role.HEAD


def everyday_nouns() -> list[str]:
    return [noun.replace("_", " ") for noun in _lists()["everyday"].split()]


@cache
def role_of(noun: str) -> Role:
    if is_a("people", noun):
        return Role.PERSON
    if not is_a("clothes", noun):
        return Role.THING
    last = noun.rpartition(" ")[2]
    places = (
        place for place, listed in _lists()["worn"].items() if {last, singular(last)} & {*listed.split()}
    )
    return Role[next(places, "body").upper()]


def names_anybody(noun: str) -> bool:
    return singular(noun) in _ANYBODY


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("nouns.toml").read_text("utf-8"))
