"""The figures that belong to one checkpoint, from `zoo.toml`. docs/queries.md describes them."""

from dataclasses import dataclass

CALIBRATED_THRESHOLD = 0.3
"""F1 peaks where the chance of being right is half the best F1, which for most detectors is near here."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """From a score's logit to the logit of the chance that the box is right."""

    slope: float
    offset: float
    lead: float = 0
    """What a box loses for each logit that it trails the query's best box by."""
    size: float = 0
    """What it loses for each factor of e that it is smaller than the image by."""
    vagueness: float = 0
    """What it loses for each logit that the query falls short of a clear lead over "object"."""
    contest: float = 0
    """What it loses for each logit that another query beats this one by, at the same box."""


@dataclass(frozen=True, kw_only=True)
class Judging:
    """The defaults are for a checkpoint that nobody has measured."""

    rival: str = "{value} {noun}"
    """How an attribute and its rivals are put to the model."""
    tolerance: float = 1.5
    """A box keeps half its score when the best rival leads by this many logits."""
    denial: float = 1.5
    """Under "not red", a box keeps half its score when red leads its rivals by this many logits."""
    sharpness: float = 8
    """How quickly the score falls around that lead."""
    support: float = 0
    """What a box gains, in logits, when its attribute leads all rivals by a logit or more."""
    pixels: float = 0
    """What a colour loses, in logits, when none of the box's pixels have it."""
    naming: float = 0
    """What an attribute gains for each logit that naming it adds to the bare noun's score."""
    bare_noun: bool = False
    """A box may be found by its noun alone, without the attributes."""
    wording: float = 0.5
    """How much the whole description counts in ranking the boxes of its noun."""
