"""The settings of one call to a `Detector`, checked."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypedDict

import numpy as np

from zoo.catalogue import Catalogue, Entry
from zoo.detections import no_threshold
from zoo.errors import QueryError, UsageError, suggestion
from zoo.family import VOCABULARIES, Ability, Mode
from zoo.query.passes import Question
from zoo.query.plan import Plan
from zoo.query.reading import Queries, distinct
from zoo.tiling import SMALLEST_TILE


class Settings(TypedDict, total=False):
    threshold: float | None
    """The lowest score to report. By default the checkpoint's own, or 0 under `raw`."""
    top: int | None
    """Keep only the best few."""
    raw: bool
    """Follow the authors' evaluation protocol and nothing else."""
    masks: bool
    """Give each detection a mask."""
    tile: bool | int | None
    """Also look in tiles, for small objects: True, or their side in pixels. By default, only in strips."""
    rivals: Queries
    """What is not wanted: a box that one of these fits better is dropped."""
    explain: bool
    """Say how each query was read, and why each box was kept or dropped."""


@dataclass(frozen=True)
class Request:
    plan: Plan
    threshold: float
    top: int | None
    masks: bool
    tile: bool | int | None
    mode: Mode | None = None
    stuff: tuple[str, ...] = ()
    explain: bool = False

    @classmethod
    def of(
        cls,
        entry: Entry,
        plan: Plan,
        settings: Settings,
        mode: Mode | None = None,
        stuff: tuple[str, ...] = (),
    ) -> "Request":
        for name in settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"Unknown setting {name!r}.{suggestion(name, Settings.__annotations__)}")
        threshold, top, masks = settings.get("threshold"), settings.get("top"), bool(settings.get("masks"))
        if threshold is None:
            threshold = default_threshold(entry, plan.raw, mode)
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise UsageError(f"The threshold is {threshold!r}, and must be from 0 to 1.")
        if threshold and not entry.family.gives_confidence:
            raise no_threshold(entry.name)
        if top is not None and (not isinstance(top, Integral) or int(top) < 1):
            raise UsageError(f"top is {top!r}, and must be a whole number from 1 up.")
        if settings.get("rivals") and not plan.rivals:
            raise UsageError("Rivals go with queries, and not with a caption, a question or a label map.")
        if (explain := bool(settings.get("explain"))) and (
            plan.raw or mode in (Mode.SEMANTIC, Mode.PANOPTIC)
        ):
            raise UsageError(
                "Nothing is read or judged under raw or in a label map, so there is nothing to explain."
            )
        tile = _tile(entry, plan, mode, settings.get("tile"))
        return cls(plan, float(threshold), top, masks or mode is not None, tile, mode, stuff, explain)


def _tile(entry: Entry, plan: Plan, mode: Mode | None, tile: object) -> bool | int | None:
    whole = mode in (Mode.SEMANTIC, Mode.PANOPTIC) or isinstance(plan.passes[0], Question)
    if tile is None:  # A model that assumes presence would point at something in every tile.
        return False if whole or plan.raw or entry.assumes_presence else None
    if not isinstance(tile, bool | np.bool_) and (
        not isinstance(tile, Integral) or int(tile) < SMALLEST_TILE
    ):
        raise UsageError(
            f"tile is {tile!r}, and must be True, False or a side from {SMALLEST_TILE} pixels up."
        )
    if tile and whole:
        raise UsageError("Maps and answers to questions are about the whole image, so they take no tiles.")
    if tile and not entry.family.gives_confidence:
        raise UsageError(
            f"{entry.name} gives no confidence, so its tiles cannot be weighed against each other."
        )
    return bool(tile) if isinstance(tile, bool | np.bool_) else int(tile)


def default_threshold(entry: Entry, raw: bool, mode: Mode | None = None) -> float:
    """A map has chosen its segments already, by their competition."""
    whole = raw or mode in (Mode.SEMANTIC, Mode.PANOPTIC) or not entry.family.gives_confidence
    return 0 if whole else entry.threshold


def segment_labels(
    things: Queries, stuff: Queries, mode: str | None
) -> tuple[tuple[str, ...], tuple[str, ...], Mode]:
    """All the labels, those of them that are stuff, and the mode."""
    things, stuff = distinct(things), distinct(stuff)
    if both := [label for label in things if label in stuff]:
        raise QueryError(f"{both[0]!r} is given both as a thing and as stuff.")
    if mode is None:
        mode = Mode.PANOPTIC if stuff else Mode.INSTANCE
    if mode not in list(Mode):
        raise UsageError(f"Unknown mode {mode!r}. Use {', '.join(Mode)}.")
    if mode == Mode.INSTANCE and stuff and not things:
        raise QueryError("Instances are things, and only stuff was given. Use the semantic or panoptic mode.")
    return things + stuff, stuff, Mode(mode)


def needs_provider(entry: Entry) -> bool:
    """Whether its masks come from another model."""
    return entry.abilities.isdisjoint({Ability.MASKS, Ability.BOX_MASKS})


def require_vocabulary(entry: Entry) -> None:
    if not entry.abilities & VOCABULARIES:
        raise UsageError(
            f"{entry.name} finds nothing by itself: it makes masks for other models' boxes. "
            "Choose a detector from `zoo list`, and ask it for masks."
        )


def require_ability(entry: Entry, ability: Ability) -> None:
    if ability not in entry.abilities:
        Catalogue().require(entry, [ability])
