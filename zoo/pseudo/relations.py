"""Where objects of one kind are among each other: across, up and down, and in depth."""

import numpy as np

from zoo.boxes import area

_LEAST_SPAN = 50  # In pixels.
_FAR, _NEAR = 0.4, 0.8  # Shares of the largest area.
_MIDDLE = ("middle", "center")

_Words = tuple[str, ...]


def relations_among(boxes: np.ndarray, size: tuple[int, int]) -> list[_Words]:
    """The words for each of one or more boxes, in a picture of that (width, height)."""
    (x, y), areas = ((boxes[:, :2] + boxes[:, 2:]) / 2).T, area(boxes)
    axes = []
    if np.ptp(x) > _LEAST_SPAN:
        quarters = (size[0] / 4, size[0] * 3 / 4) if len(boxes) > 3 else (-np.inf, np.inf)
        axes.append(_along(x, quarters, "left", "right", _MIDDLE))
    if np.ptp(y) > _LEAST_SPAN:
        axes.append(_along(y, (size[1] / 4, size[1] * 3 / 4), "top", "bottom"))
    if areas.min() < _FAR * areas.max():
        shares = (_FAR, _NEAR) if len(boxes) > 3 else (-np.inf, np.inf)
        axes.append(_along(areas / areas.max(), shares, "behind", "front"))
    return [tuple(word for axis in axes for word in axis[row]) for row in range(len(boxes))]


def _along(
    values: np.ndarray, limits: tuple[float, float], low: str, high: str, between: _Words = ()
) -> list[_Words]:
    """The two extremes get their words, and so does any other that is beyond a limit."""
    words = [(low,) if value < limits[0] else (high,) if value > limits[1] else between for value in values]
    words[int(values.argmin())], words[int(values.argmax())] = (low,), (high,)
    return words
