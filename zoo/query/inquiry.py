"""What a model must be asked, so that a thing's conditions can be judged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from zoo.query.constants import Judging
from zoo.query.form import Attribute, Condition, Description, Relation, Thing
from zoo.query.words import meanings, words


@dataclass(frozen=True)
class Contest:
    """Phrases whose scores are compared at one box, so they share a pass."""

    asked: tuple[str, ...]
    rivals: tuple[str, ...]
    rival_names: tuple[str, ...]
    near: tuple[bool, ...] = ()
    """For each rival: whether it shades into what was asked."""

    @property
    def phrases(self) -> tuple[str, ...]:
        return tuple(sorted({*self.asked, *self.rivals}))


@dataclass(frozen=True)
class Check:
    condition: Condition
    contest: Contest | None = None
    others: tuple["Inquiry", ...] = ()


@dataclass(frozen=True)
class Inquiry:
    thing: Thing
    finders: tuple[str, ...]
    """The phrases that propose boxes."""
    wordings: tuple[str, ...] = ()
    """The description in full, or clause by clause if it is too long for the model."""
    checks: tuple[Check, ...] = ()

    def family(self) -> Iterator["Inquiry"]:
        yield self
        for check in self.checks:
            for other in check.others:
                yield from other.family()


def inquire(thing: Thing, judging: Judging, fits: Callable[[str], bool] | None) -> Inquiry:
    """`fits` says whether a phrase is within the model's limit. It is None for a model that reads no text."""
    checks = tuple(_check(thing, condition, judging, fits) for condition in thing.conditions)
    if fits is None:
        return Inquiry(thing, (thing.noun,), (), checks)
    finders = tuple(dict.fromkeys((thing.name, thing.noun) if judging.bare_noun else (thing.name,)))
    whole = _described(thing)
    if whole == thing.name:
        return Inquiry(thing, finders, (), checks)
    if fits(whole):
        return Inquiry(thing, finders, (whole,), checks)
    clauses = (
        f"{thing.noun} {said}" for clause in thing.clauses if (said := _said(clause, lambda t: t.name))
    )
    return Inquiry(thing, finders, tuple(dict.fromkeys(clauses)), checks)


def _described(thing: Thing) -> str:
    """Without positions and negations, which only lead a detector astray."""
    return " ".join(filter(None, [thing.name, *(_said(clause, _described) for clause in thing.clauses)]))


def _said(clause: Condition, name: Callable[[Thing], str]) -> str:
    if clause.negated or not isinstance(clause, Relation | Description | Attribute):
        return ""
    if isinstance(clause, Relation):
        joiner = " and " if clause.kind == "between" else " or "
        return f"{clause.words} {joiner.join(map(name, clause.others))}"
    return clause.words


def _check(thing: Thing, condition: Condition, judging: Judging, fits: Callable[[str], bool] | None) -> Check:
    if isinstance(condition, Relation):
        return Check(condition, others=tuple(inquire(other, judging, fits) for other in condition.others))
    if isinstance(condition, Attribute):
        groups = meanings(condition.kind)
        own = {groups[value] for value in condition.values}
        rivals = tuple(sorted(set(groups.values()) - own))
        asked, against = (
            tuple(judging.rival.format(value=value, noun=thing.noun) for value in values)
            for values in (condition.values, rivals)
        )
        near = tuple(any(_are_neighbours(rival, value) for value in own) for rival in rivals)
        return Check(condition, Contest(asked, against, rivals, near))
    if isinstance(condition, Description) and condition.negated:
        return Check(condition, Contest((f"{thing.noun} {condition.words}",), (thing.noun,), (thing.noun,)))
    return Check(condition)


def _are_neighbours(first: str, second: str) -> bool:
    return not words("neighbours").isdisjoint((f"{first} {second}", f"{second} {first}"))
