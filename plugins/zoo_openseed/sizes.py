"""The sizes that the network and the code around it share."""

import numpy as np

from zoo.plugin import Size

SELECTED = 300
SHORT_SIDE = 800
PADDED_TO = 32
_LONGEST_SIDE = 1333


def resized(size: Size) -> Size:
    """Unlike in DETR's resize, both sides are scaled alike and then rounded half up."""
    sides = np.multiply(size, SHORT_SIDE / min(size))
    if sides.max() > _LONGEST_SIDE:
        sides *= _LONGEST_SIDE / sides.max()
    width, height = (max(int(side + 0.5), 1) for side in sides)
    return width, height


def padded(size: Size) -> Size:
    """The network's input for an image of this size."""
    width, height = (side + -side % PADDED_TO for side in resized(size))
    return width, height


def frame(size: Size) -> tuple[float, float]:
    """The padded input in pixels of the image. The network's boxes are fractions of this."""
    width, height = np.multiply(padded(size), size) / resized(size)
    return width, height
