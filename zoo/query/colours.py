"""Which colours a box could have, going by its pixels."""

from functools import cache

import numpy as np
from PIL import Image

from zoo.query.calibrating import sigmoid

_SIDE = 512
_GRID = 14
_LEVELS = 16
_ENOUGH = 0.25


def swatch(image: Image.Image) -> Image.Image:
    """Enough of an image to tell its colours."""
    step = max(image.size) / _SIDE
    size = max(round(image.width / step), 1), max(round(image.height / step), 1)
    return image.resize(size, Image.Resampling.NEAREST) if step > 1 else image.copy()


def colours_lacking(image: Image.Image, boxes: np.ndarray, size: tuple[int, int]) -> dict[str, np.ndarray]:
    """For each colour and box: 1 if no pixel has it, and 0 if enough do.

    More than enough counts no more, or shadows and background would outvote every bright colour.
    """
    steps = (np.arange(_GRID) + 0.5) / _GRID
    fractions = boxes / np.array(size * 2)
    x, y = (
        ((fractions[:, [axis]] * (1 - steps) + fractions[:, [axis + 2]] * steps) * length).astype(np.intp)
        for axis, length in enumerate(image.size)
    )
    x, y = x.clip(max=image.width - 1), y.clip(max=image.height - 1)
    levels = np.asarray(image)[y[:, :, None], x[:, None, :]] // (256 // _LEVELS)
    weights = np.outer(*[np.sin(np.pi * steps)] * 2)  # The corners are mostly background.
    cells = np.ravel_multi_index(tuple(np.moveaxis(levels, 3, 0)), (_LEVELS,) * 3)
    shares = {
        name: (table[cells] * weights).sum(axis=(1, 2)) / weights.sum() for name, table in _names().items()
    }
    return {name: 1 - np.sqrt(np.minimum(share / _ENOUGH, 1)) for name, share in shares.items()}


@cache
def _names() -> dict[str, np.ndarray]:
    """How well each name could fit each cell of the RGB cube. They overlap, since lighting moves a colour."""
    centres = ((np.indices((_LEVELS,) * 3).reshape(3, 1, -1).T + 0.5) * (256 / _LEVELS)).astype(np.uint8)
    hue, saturation, value = np.asarray(Image.fromarray(centres).convert("HSV"), float)[:, 0].T / 255

    def above(values: np.ndarray, level: float) -> np.ndarray:
        return sigmoid((values - level) / 0.04)

    def between(low: float, high: float) -> np.ndarray:
        away = np.abs((hue * 360 - (low + high) / 2 + 180) % 360 - 180)
        return sigmoid(((high - low) / 2 - away) / 3)

    tinted = above(saturation, 0.2) * above(saturation * value, 0.09)
    strong, neutral = above(saturation, 0.45) * tinted, 1 - above(saturation, 0.35) * tinted
    return {
        "black": (1 - above(value, 0.33)) * (1 - above(saturation * value, 0.16)),
        "grey": neutral * above(value, 0.2) * (1 - above(value, 0.88)),
        "white": neutral * above(value, 0.55),
        "red": strong * between(-25, 18),
        "orange": strong * between(10, 42) * above(value, 0.55),
        "yellow": above(saturation, 0.35) * between(38, 72) * above(value, 0.45),
        "green": tinted * between(62, 180),
        "blue": tinted * between(175, 255),
        "purple": tinted * between(250, 325),
        "pink": tinted * between(-60, 10) * above(value, 0.5),
        "brown": tinted * between(0, 48) * (1 - above(saturation * value, 0.55)),
    }
