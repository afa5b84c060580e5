"""Sharing phrases out among passes that fit a model's limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from zoo.family import Scoring
from zoo.model import Limits
from zoo.query.passes import Phrases

Groups = Sequence[Sequence[str]]


class Arrangement(NamedTuple):
    """A column is one phrase of one pass, numbered through all the passes."""

    passes: tuple[Phrases, ...]
    columns: dict[str, int]
    """Of each phrase that was asked."""
    contests: list[list[int]]
    """The columns of each contest's phrases."""


@dataclass(frozen=True)
class Packing:
    limits: Limits
    scoring: Scoring
    lengths: Mapping[str, int]
    """Of every phrase, in tokens."""
    raw: bool

    def arrange(self, asked: Sequence[str], contests: Groups) -> Arrangement:
        """`contests` are the groups of phrases whose scores are compared at one box."""
        passes = self._passes([*asked, *(phrase for group in contests for phrase in group)])
        if self.scoring is not Scoring.JOINT or (self.limits.rivals_beside_queries and len(passes) == 1):
            columns = _numbered(passes)
            return Arrangement(passes, columns, [[columns[phrase] for phrase in group] for group in contests])
        # In passes of their own, rivals leave the queries' scores alone.
        passes = self._passes(asked)
        columns = _numbered(passes)
        later = count(len(columns))
        return Arrangement(
            passes + self._fill(contests), columns, [[next(later) for _ in group] for group in contests]
        )

    def _passes(self, phrases: Sequence[str]) -> tuple[Phrases, ...]:
        # Sorted, the same queries in any order make the same passes.
        distinct = tuple(dict.fromkeys(phrases if self.raw else sorted(phrases)))
        singles = tuple((phrase,) for phrase in distinct)
        if self.scoring is Scoring.PER_PHRASE:
            return singles
        return (distinct,) if self.raw and self.limits.raw_in_one_pass else self._fill(singles)

    def _fill(self, groups: Groups) -> tuple[Phrases, ...]:
        """A group is split only if it is too large for a pass of its own."""
        passes: list[list[str]] = []
        used, limits = 0, self.limits

        def has_room(phrases: Sequence[str]) -> bool:
            tokens = used + sum(self.lengths[phrase] + 1 for phrase in phrases)
            size = len(passes[-1]) + len(phrases)
            return tokens <= (limits.tokens_per_pass or tokens) and size <= (limits.queries_per_pass or size)

        for group in groups:
            for place, phrase in enumerate(group):
                if not passes or not has_room([phrase] if place else group):
                    passes.append([])
                    used = 0
                passes[-1].append(phrase)
                used += self.lengths[phrase] + 1
        return tuple(map(tuple, passes))


def _numbered(passes: Sequence[Phrases]) -> dict[str, int]:
    return {phrase: column for column, phrase in enumerate(one for asked in passes for one in asked)}
