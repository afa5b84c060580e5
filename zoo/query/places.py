"""Reading where in the picture a thing is: "top left", "on the far right", "second from the bottom"."""

from itertools import pairwise

from zoo.query.form import Position
from zoo.query.tokens import Tokens
from zoo.query.words import meanings, words

_SIDEWAYS = ("left", "right")


def read_directions(tokens: Tokens) -> Position | None:
    """As they stand before a noun: "second leftmost", "far left", "top right", "largest"."""
    start = tokens.at
    ordinal = tokens.take(meanings("ordinals"))
    counted = bool(ordinal and tokens.take(("from", "from the", "to the", "on the")))
    extreme = bool(tokens.take(words("extremes"))) if tokens.peek(1) in meanings("directions") else False
    directions: list[str] = []
    while len(directions) < 2:
        if word := tokens.take(meanings("directions")):
            directions.append(meanings("directions")[word])
            extreme |= bool(tokens.take(("most",)))
        elif word := tokens.take(meanings("superlatives")):
            directions.append(meanings("superlatives")[word])
            extreme = True
        else:
            break
    if not directions or (counted and len(directions) > 1):
        tokens.at = start
        return None
    rank = int(meanings("ordinals")[ordinal]) if ordinal else 1 if extreme else None
    return Position(words=tokens.since(start), directions=tuple(dict.fromkeys(directions)), rank=rank)


def read_place(tokens: Tokens) -> Position | None:
    """As it stands after a noun. What follows may yet make it a relation: "to the left of the dog"."""
    start = tokens.at
    link = tokens.take(words("place_links"))
    tokens.take(("the",))
    if not (position := read_directions(tokens)):
        tokens.at, link = start, ""  # "closest to the camera" opens like "closest to the left".
        if not (position := read_directions(tokens)):
            return None
    if tokens.take(("away",)) or position.rank:
        tokens.take({f"{word} {viewer}" for word in ("to", "from") for viewer in words("viewers")})
    tokens.take(words("regions"))
    tokens.take({f"of {the}{name}" for the in ("", "the ", "this ") for name in words("pictures")})
    # A bare "top" or "back" is more often a noun, as in "white top".
    if not (link or position.rank or any(side in position.directions for side in _SIDEWAYS)):
        tokens.at = start
        return None
    if link == "from" or "est " in link:
        position.rank = position.rank or 1
    position.words = tokens.since(start)
    return position


def counts_from_a_side(tokens: Tokens) -> bool:
    """Whether "from the left" or its like is still to come, which makes an ordinal an order."""
    rest = [word for word in tokens.words[tokens.at :] if word != "the"]
    return any(
        link in words("place_links") and word in meanings("directions") for link, word in pairwise(rest)
    )
