"""The settings of one call to a `Detector`, checked."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypedDict

from zoo.catalogue import Catalogue, Entry
from zoo.errors import UsageError, suggestion
from zoo.family import Ability
from zoo.query.plan import Plan


class Settings(TypedDict, total=False):
    threshold: float | None
    """The lowest score to report. By default the checkpoint's own, or 0 under `raw`."""
    top: int | None
    """Keep only the best few."""
    raw: bool
    """Follow the authors' evaluation protocol and nothing else."""
    masks: bool
    """Give each detection a mask."""


@dataclass(frozen=True)
class Request:
    plan: Plan
    threshold: float
    top: int | None
    masks: bool

    @classmethod
    def of(cls, entry: Entry, plan: Plan, settings: Settings) -> "Request":
        for name in settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"Unknown setting {name!r}.{suggestion(name, Settings.__annotations__)}")
        threshold, top, masks = settings.get("threshold"), settings.get("top"), bool(settings.get("masks"))
        if threshold is None:
            threshold = 0 if plan.raw else entry.threshold
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise UsageError(f"The threshold is {threshold!r}, and must be from 0 to 1.")
        if top is not None and (not isinstance(top, Integral) or int(top) < 1):
            raise UsageError(f"top is {top!r}, and must be a whole number from 1 up.")
        if masks:
            require_ability(entry, Ability.MASKS)
        return cls(plan, float(threshold), top, masks)


def require_ability(entry: Entry, ability: Ability) -> None:
    if ability not in entry.abilities:
        Catalogue().require(entry, [ability])
