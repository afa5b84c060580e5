"""The word lists of `words.toml` and `names.toml`."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def words(kind: str) -> frozenset[str]:
    """A list's entries. One of several words is written with `_`, and given with spaces."""
    return frozenset(_entries(_lists()[kind]))


@cache
def meanings(kind: str) -> dict[str, str]:
    """For a table of lists: the list that each entry is in."""
    return {entry: meaning for meaning, listed in _lists()[kind].items() for entry in _entries(listed)}


def singular(noun: str) -> str:
    """Near enough to look a noun up in a list."""
    start, _, last = noun.rpartition(" ")
    if last in meanings("plurals"):
        last = meanings("plurals")[last]
    elif last.endswith(("sses", "shes", "ches", "xes")):
        last = last[:-2]
    elif last.endswith("s") and not last.endswith(("ss", "us")):
        last = last[:-1]
    return f"{start} {last}".strip()


def is_a(kind: str, noun: str) -> bool:
    """Whether the noun, or its last word, is in a list."""
    last = noun.rpartition(" ")[2]
    return not words(kind).isdisjoint((noun, last, singular(noun), singular(last)))


def _entries(listed: str) -> list[str]:
    return [entry.replace("_", " ") for entry in listed.split()]


@cache
def _lists() -> dict[str, Any]:
    files = (Path(__file__).with_name(name) for name in ("words.toml", "names.toml"))
    return {kind: listed for file in files for kind, listed in tomllib.loads(file.read_text("utf-8")).items()}
