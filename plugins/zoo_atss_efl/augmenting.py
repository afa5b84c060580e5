"""A training image, and its boxes, as the network meets it this time."""

import numpy as np
from PIL import Image

from zoo.data import Sample
from zoo.plugin import area, clip
from zoo.train import jitter_colours, mirror_boxes
from zoo_atss_efl.design import Design
from zoo_atss_efl.objective import Truth
from zoo_atss_efl.recipes import AtssRecipe

_LEAST_VISIBLE = 0.3
"""Of a box that a crop cuts. What shows of it then is taught neither as object nor as background."""


def crop_side(design: Design, recipe: AtssRecipe) -> int:
    """Of the square that a crop fills or is padded to. 0 if whole images are used."""
    side = round(recipe.crop * design.short_side)
    return design.padded((side, side))[0]


def augment(
    image: Image.Image, sample: Sample, design: Design, recipe: AtssRecipe, random: np.random.Generator
) -> tuple[np.ndarray, Truth]:
    original = sample.width, sample.height
    zoom = random.choice(recipe.zooms)
    whole = np.array(design.resized(original, zoom))
    shown = np.minimum(whole, crop_side(design, recipe) or whole)
    # Drawn from a wider range and pushed back, so that the image's edges are seen as often as its middle.
    spare = whole - shown
    corner = (random.uniform(-0.5, 1.5, 2) * spare).clip(0, spare).round()
    window = np.concatenate([corner, corner + shown]) / np.tile(whole, 2) * (image.size * 2)
    size = int(shown[0]), int(shown[1])
    image = image.resize(size, Image.Resampling.BILINEAR, tuple(window.tolist()))
    uncut = clip(sample.boxes, original) * np.tile(whole / original, 2) - np.tile(corner, 2)
    boxes = clip(uncut, size)
    taught = ~sample.ignored & (area(boxes) > _LEAST_VISIBLE * area(uncut))

    if recipe.colour:
        image = jitter_colours(image, recipe.colour, random)
    pixels = np.asarray(image)
    if recipe.flip and random.random() < 0.5:
        pixels, boxes = pixels[:, ::-1], mirror_boxes(boxes, size[0])
    for _ in range(random.integers(4) if recipe.turn else 0):
        pixels, boxes = np.rot90(pixels), mirror_boxes(boxes, pixels.shape[1])[:, [1, 0, 3, 2]]
    boxes = boxes.astype(np.float32)
    return pixels, Truth(boxes[taught], sample.classes[taught], boxes[~taught])
