"""Position, order and size among the things of one kind.

Each function takes boxes (N, 4) and how surely each is such a thing (N,), and gives fits from 0 to 1.
"""

import numpy as np

from zoo.boxes import area, containment
from zoo.model import Size
from zoo.query.calibrating import sigmoid
from zoo.query.form import Position

_SIZES = ("large", "small", "tall", "short")


def position_fit(
    position: Position, boxes: np.ndarray, present: np.ndarray, size: Size, places: int | None
) -> np.ndarray:
    """`places` is how many things may hold the position, or None for all in that part of the picture."""
    keys = np.mean([_key(direction, boxes, present, size) for direction in position.directions], axis=0)
    in_part = np.prod([_in_part(direction, boxes, size) for direction in position.directions], axis=0)
    peers = _peers(boxes, present, by_size=position.directions[0] in _SIZES)
    # Two things that are level within a fiftieth of the picture can each pass for the first.
    ahead = peers * sigmoid((keys[:, None] - keys) / 0.01)
    if position.rank is None and places is None:
        return in_part if in_part.min() < 1 else 1 - ahead.sum(axis=1) / np.maximum(peers.sum(axis=1), 1e-6)
    first = (position.rank or 1) - 1
    fit = _counts(ahead, first + (places or 1))[:, first:].sum(axis=1)
    if position.rank is None:
        # "the left bear" may stand on the right of the picture, if another is further right.
        alone = np.prod(1 - (peers - ahead), axis=1)
        fit *= 1 - alone * (1 - in_part)
    return fit


def size_fit(direction: str, boxes: np.ndarray, present: np.ndarray, size: Size) -> np.ndarray:
    """A thing is not large beside one of its kind that is half as long again."""
    keys = _key(direction, boxes, present, size)
    outdone = _peers(boxes, present, by_size=True) * sigmoid((keys[:, None] - keys - np.log(1.5)) / 0.1)
    return 1 - outdone.max(axis=1)


def _key(direction: str, boxes: np.ndarray, present: np.ndarray, size: Size) -> np.ndarray:
    """Lower comes first."""
    x0, y0, x1, y1 = (boxes / np.array(size * 2)).T
    across, down = (x0 + x1) / 2, (y0 + y1) / 2
    length = np.sqrt((x1 - x0) * (y1 - y0))
    if direction == "middle":
        # The middle of a row is the one with as many on each side, wherever in the picture the row is.
        sides = np.sign(across[:, None] - across) * _peers(boxes, present, by_size=False)
        lopsided = (
            np.abs(sides.sum(axis=1)) / np.maximum(np.abs(sides).sum(axis=1), 1) * (present.sum() > 2.5)
        )
        return np.hypot(across - 0.5, (down - 0.5) / 2) + lopsided / 4
    forward = {
        "left": across,
        "top": down,
        "back": (y1 + length) / 2,  # What is nearer stands lower in the picture, and looks larger.
        "small": np.log(length),
        "short": np.log(y1 - y0),
    }
    opposite = {"right": "left", "bottom": "top", "front": "back", "large": "small", "tall": "short"}
    return forward[direction] if direction in forward else -forward[opposite[direction]]


def _in_part(direction: str, boxes: np.ndarray, size: Size) -> np.ndarray:
    across, down = ((boxes[:, :2] + boxes[:, 2:]) / 2 / np.array(size) - 0.5).T
    depth = {"left": -across, "right": across, "top": -down, "bottom": down, "middle": 0.2 - np.abs(across)}
    return sigmoid((depth[direction] + 0.03) / 0.025) if direction in depth else np.ones(len(boxes))


def _peers(boxes: np.ndarray, present: np.ndarray, *, by_size: bool) -> np.ndarray:
    """(N, N): how much each box counts in the eyes of another.

    A part of it or a box around it is no other thing, and nobody counts a speck in the background.
    """
    inside = containment(boxes, boxes)
    apart = sigmoid((0.85 - np.maximum(inside, inside.T)) / 0.04)
    np.fill_diagonal(apart, 0)
    if by_size:
        return present * apart
    lengths = np.log(area(boxes)) / 2
    return present * apart * sigmoid((lengths - lengths[:, None] + np.log(3)) / 0.15)


def _counts(chances: np.ndarray, most: int) -> np.ndarray:
    """For each row of independent chances: the chance that exactly 0, 1, ... `most - 1` of them come true."""
    counts = np.zeros((len(chances), min(most, len(chances))))
    counts[:, 0] = 1
    for column in chances.T[chances.max(axis=0) > 1e-3, :, None]:
        counts = counts * (1 - column) + np.pad(counts[:, :-1], ((0, 0), (1, 0))) * column
    return counts
