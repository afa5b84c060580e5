"""Changes to a training image that any family may want."""

import numpy as np
from PIL import Image, ImageEnhance


def jitter_colours(image: Image.Image, most: float, random: np.random.Generator) -> Image.Image:
    """Brightness, contrast and saturation each change by up to that share."""
    for aspect in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = aspect(image).enhance(1 + random.uniform(-most, most))
    return image


def mirror_boxes(boxes: np.ndarray, width: int) -> np.ndarray:
    """Where they lie once an image of that width is flipped from left to right."""
    return boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
