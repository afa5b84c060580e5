"""Choosing among a model's fixed classes by name."""

import re
from collections.abc import Sequence

from zoo.catalogue import Entry
from zoo.errors import ConfigError, QueryError, suggestion
from zoo.query.form import Attribute, Description, Thing
from zoo.query.grammar import read
from zoo.query.reading import plain, require_english
from zoo.query.words import meanings

_PLURAL_ENDINGS = (("$", "s"), ("(?<=[sxzho])$", "es"), ("y$", "ies"), ("fe?$", "ves"), ("man$", "men"))
_SINGULAR_ENDINGS = (("(?<!s)s$", ""), ("(?<=[sxzho])es$", ""), ("ies$", "y"))


class ClassNames:
    def __init__(self, classes: Sequence[str], entry: Entry) -> None:
        self._classes, self._entry, self._names = classes, entry, _index(classes, entry)

    def __getitem__(self, name: str) -> list[int]:
        if not (chosen := self._find(name)):
            raise _unknown(name, self._names, self._classes, self._entry)
        return sorted(chosen)

    def askers(self, queries: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        """For each class, the queries that name it."""
        labels: list[list[str]] = [[] for _ in self._classes]
        for query in sorted(queries):
            for number in self[query]:
                labels[number].append(query)
        return tuple(map(tuple, labels))

    def read(self, query: str) -> list[Thing]:
        """Empty for a class's name. Geometry needs no text, but an attribute or a description does."""
        targets = [] if self._find(query) else read(query)
        for thing in (part for target in targets for part in target.family()):
            for condition in thing.conditions:
                if isinstance(condition, Attribute | Description):
                    known = self._classes[self[thing.noun][0]]
                    raise _cannot_judge(self._entry, known, condition.words, query)
        return targets

    def _find(self, name: str) -> set[int] | None:
        key = _key(name)
        return self._names.get(key) or self._names.get(re.sub("^(a|an|the) ", "", key))


def _key(name: str) -> str:
    return " ".join(plain(name).replace("-", " ").split())


def _index(classes: Sequence[str], entry: Entry) -> dict[str, set[int]]:
    """Classes by what they may be called. A class's own name beats a synonym, and that an inflected form."""
    own: dict[str, set[int]] = {}
    for number, name in enumerate(classes):
        own.setdefault(_key(name), set()).add(number)
    other: dict[str, set[int]] = {}
    for name, synonyms in entry.synonyms.items():
        if _key(name) not in own:
            hint = suggestion(name, classes)
            raise ConfigError(
                f"{entry.name} has synonyms for {name!r}, which is not one of its classes.{hint}"
            )
        for synonym in synonyms:
            other.setdefault(_key(synonym), set()).update(own[_key(name)])
    # LVIS tells homonyms apart as "bat_(animal)". Plain "bat" then means every kind.
    for key, numbers in own.items():
        other.setdefault(re.sub(r" ?\(.*\)", "", key), set()).update(numbers)
    named = other | own
    inflected: dict[str, set[int]] = {}
    for key, numbers in named.items():
        for form in _inflections(key):
            inflected.setdefault(form, set()).update(numbers)
    return inflected | named


def _inflections(name: str) -> set[str]:
    start, _, noun = name.rpartition(" ")
    forms = {re.sub(ending, other, noun) for ending, other in (*_PLURAL_ENDINGS, *_SINGULAR_ENDINGS)}
    forms |= {noun, *(plural for plural, one in meanings("plurals").items() if one == noun)}
    return {f"{start} {form}".strip() for form in forms}


def _cannot_judge(entry: Entry, known: str, rest: str, query: str) -> QueryError:
    return QueryError(
        f"{entry.name} has fixed classes: it knows {known!r}, but cannot judge {rest!r} in {query!r}. "
        "Ask for the class alone, or use an open-vocabulary model."
    )


def _unknown(query: str, names: dict[str, set[int]], classes: Sequence[str], entry: Entry) -> QueryError:
    if entry.family.english_only:
        require_english(query, entry.name)
    words = _key(query).split()
    # The longest run of words that names a class, such as "car" in "red car".
    for length in range(min(len(words) - 1, 4), 0, -1):
        for start in range(len(words) - length, -1, -1):
            if numbers := names.get(" ".join(words[start : start + length])):
                rest = " ".join(words[:start] + words[start + length :])
                return _cannot_judge(entry, classes[min(numbers)], rest, query)
    hint = suggestion(query, [*classes, *(name for group in entry.synonyms.values() for name in group)])
    return QueryError(
        f"{entry.name} has no class {query!r}.{hint} `zoo info {entry.name}` lists its classes."
    )
