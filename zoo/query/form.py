"""What a query asks for: a thing, and the conditions that it must meet."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Condition:
    words: str
    """As they stood in the query, without the word that negates them."""
    negated: bool = False


@dataclass(kw_only=True)
class Attribute(Condition):
    """Judged against its rivals at the same box."""

    kind: str
    """`colour` or `material`."""
    values: tuple[str, ...]
    either: bool = False
    """One value is enough, as in "red or blue"."""


@dataclass(kw_only=True)
class Size(Condition):
    """Large or small for its kind, among those in the picture."""

    direction: str


@dataclass(kw_only=True)
class Position(Condition):
    directions: tuple[str, ...]
    """Two make a corner. A superlative of size is a direction too."""
    rank: int | None = None
    """Set when only the order counts, and not the part of the picture: 1 for "leftmost"."""


@dataclass(kw_only=True)
class Relation(Condition):
    kind: str
    others: list["Thing"]
    """Any one of them will do, but `between` needs one on each side."""


@dataclass(kw_only=True)
class Description(Condition):
    """Words that only the model can judge, such as "sitting"."""


@dataclass(kw_only=True)
class Thing:
    noun: str
    """With the words before it that no rule knows, as in "old man"."""
    name: str
    """The noun with its attributes, as in "big red bus"."""
    plural: bool = False
    count: int | None = None
    conditions: list[Condition] = field(default_factory=list)
    named: int = 0
    """How many of the first conditions stood before the noun."""

    @property
    def clauses(self) -> list[Condition]:
        return self.conditions[self.named :]

    @property
    def limit(self) -> int | None:
        """The most answers that there can be: "the left bear" is one bear."""
        singled_out = any(
            not condition.negated
            and (isinstance(condition, Position) or getattr(condition, "kind", "") in ("nearest", "farthest"))
            for condition in self.conditions
        )
        return self.count or (1 if singled_out and not self.plural else None)

    def family(self) -> Iterator["Thing"]:
        """This thing, and every other that its conditions name."""
        yield self
        for condition in self.conditions:
            if isinstance(condition, Relation):
                for other in condition.others:
                    yield from other.family()

    def outline(self, role: str = "target") -> list[str]:
        """The reading, as indented lines."""
        lines = [f"{role}: {self.noun}", *([f"  count: {self.count}"] if self.count else [])]
        for condition in self.conditions:
            prefix = "not " if condition.negated else ""
            if isinstance(condition, Relation):
                for other in condition.others:
                    lines += [f"  {line}" for line in other.outline(f"relation: {prefix}{condition.words}")]
            else:
                kind = getattr(condition, "kind", type(condition).__name__.lower())
                lines.append(f"  {kind}: {prefix}{condition.words}")
        return lines
