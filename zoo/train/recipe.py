"""The settings of a training run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from zoo.errors import UsageError, suggestion

_FIRST_RATE = 0.001
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "numbers with commas"}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A family's subclass adds its own. Each has a default: a bool, int, float, str or float tuple."""

    epochs: int = 12
    min_steps: int = 0
    """Lengthens the run for a small data set, unless the user gives `epochs`."""
    steps: int = 0
    """If not 0, the length of the run, in place of the two above."""
    batch_size: int = 8
    """Of one optimiser step, over all processes."""
    pass_size: int = 0
    """If not 0, the most that a process takes at once. Gradients are accumulated over its share."""
    learning_rate: float = 1e-4
    weight_decay: float = 1e-4
    warmup: float = 0.0
    """The share of the run in which the rate rises."""
    drops: tuple[float, ...] = ()
    """The shares of the run after which the rate falls tenfold. With none, it follows a cosine to 0."""
    clip: float = 0.0
    """If not 0, the limit on the gradient's norm."""
    validations: int = 6
    seed: int = 0

    def check(self) -> None:
        """No number is negative. A subclass adds its rules."""
        for name in ("epochs", "batch_size", "learning_rate", "validations"):
            self.require(name, getattr(self, name) > 0, "above 0")
        self.require("seed", self.seed < 2**64, "below 2**64")
        self.require("warmup", self.warmup <= 1, "at most 1")
        self.require("drops", max(self.drops, default=0) <= 1, "shares of the run, from 0 to 1")

    def require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UsageError(f"The setting {name} is {getattr(self, name)!r}, and must be {expected}.")

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """With the user's settings, which may be given as text."""
        kinds = {field.name: type(field.default) for field in fields(self)}
        values: dict[str, Any] = {"min_steps": 0} if "epochs" in settings else {}
        for typed, value in settings.items():
            if (name := typed.replace("-", "_")) not in kinds:
                hint = suggestion(name, kinds) or f" There are: {', '.join(kinds)}."
                raise UsageError(f"Unknown setting {typed!r}.{hint}")
            try:
                values[name] = _as(kinds[name], value)
            except (KeyError, TypeError, ValueError):
                expected = _KINDS[kinds[name]] + ("" if kinds[name] is bool else ", from 0 up")
                raise UsageError(f"The setting {name} is {value!r}, and must be {expected}.") from None
        recipe = replace(self, **values)
        recipe.check()
        return recipe

    def length(self, steps_per_epoch: int) -> int:
        return self.steps or max(self.epochs * steps_per_epoch, self.min_steps)

    def rate(self, step: int, steps: int) -> float:
        """The factor on every learning rate in a step, counted from 0."""
        done = step / steps
        rising = min(_FIRST_RATE + (1 - _FIRST_RATE) * done / self.warmup, 1) if self.warmup else 1
        if self.drops:
            return rising * 0.1 ** sum(done >= drop for drop in self.drops)
        return rising * (1 + math.cos(math.pi * done)) / 2


def _as(kind: type, value: Any) -> Any:
    if kind is tuple:
        parts = filter(str.strip, value.split(",")) if isinstance(value, str) else value
        return tuple(_as(float, part) for part in parts)
    if kind is bool:
        return {"true": True, "false": False}[str(value).strip().lower()]
    result = kind(str(value).strip())
    if kind is not str and not 0 <= result < math.inf:
        raise ValueError(value)
    return result
