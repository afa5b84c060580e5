"""What a model is given at once, beside an image."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caption:
    text: str
    spans: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Question:
    text: str


Phrases = tuple[str, ...]
Pass = Phrases | Caption | Question


def columns(asked: Pass) -> int:
    """How many scores each box gets."""
    return (
        len(asked.spans) if isinstance(asked, Caption) else 1 if isinstance(asked, Question) else len(asked)
    )
