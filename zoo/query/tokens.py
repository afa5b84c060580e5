"""A query as a row of words that a grammar steps through. A name of several words is one of them."""

import re
from collections.abc import Container

from zoo.query.words import meanings, singular, words

_TOKEN = re.compile(r"[,;]|[^\s,;]+")
_LONGEST_ENTRY = 5


class Tokens:
    def __init__(self, text: str) -> None:
        self.words = _with_names([part for word in _TOKEN.findall(text) for part in _parts(word)])
        self.at = 0

    def __bool__(self) -> bool:
        return self.at < len(self.words)

    def peek(self, ahead: int = 0) -> str:
        """Empty past the end."""
        return self.words[self.at + ahead] if self.at + ahead < len(self.words) else ""

    def next(self) -> str:
        self.at += 1
        return self.words[self.at - 1]

    def sees(self, entries: Container[str]) -> str:
        """The longest entry that stands next, or nothing."""
        start, entry = self.at, self.take(entries)
        self.at = start
        return entry

    def take(self, entries: Container[str]) -> str:
        """`sees`, and step over it."""
        for end in range(min(self.at + _LONGEST_ENTRY, len(self.words)), self.at, -1):
            if (entry := " ".join(self.words[self.at : end])) in entries:
                self.at = end
                return entry
        return ""

    def since(self, start: int) -> str:
        return " ".join(self.words[start : self.at]).replace(" ,", ",")


def _parts(word: str) -> list[str]:
    """A hyphen makes a name, as in "left-handed", unless it only joins instructions, as in "top-left"."""
    parts = word.split("-")
    if len(parts) == 2 and parts[0] == "non" and any(parts[1] in meanings(k) for k in ("colour", "material")):
        return ["not", parts[1]]
    places = {*meanings("directions"), "most", "far"}
    colours = {*meanings("colour"), *words("shades"), "and", "colored", "coloured"}
    return parts if places.issuperset(parts) or colours.issuperset(parts) else [word.replace(";", ",")]


def _with_names(row: list[str]) -> list[str]:
    joined, at = [], 0
    while at < len(row):
        end = _end_of_name(row, at)
        joined.append(" ".join(row[at:end]))
        at = end
    return joined


def _end_of_name(row: list[str], at: int) -> int:
    if row[at][0] in '"\u201c':  # The closing mark is gone if the query ended with it.
        return next((end + 1 for end in range(at, len(row)) if row[end][-1] in '"\u201d'), len(row))
    if not words("sign_openings").isdisjoint((row[at], " ".join(row[at : at + 2]))):
        for end in range(at + 2, min(at + _LONGEST_ENTRY, len(row))):
            if row[end] in words("signs") and row[at - 1 : at] not in (["with"], ["has"]):
                return end + 1
    for end in range(min(at + _LONGEST_ENTRY, len(row)), at + 1, -1):
        name = " ".join(row[at:end])
        is_place = row[end - 1] == "hand" and row[end : end + 1] in (["side"], ["corner"])
        if not is_place and (name in words("names") or singular(name) in words("names")):
            return end
    return at + 1
