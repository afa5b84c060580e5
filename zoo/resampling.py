"""Resizing maps of numbers, such as a mask's logits, as PyTorch does but without it."""

import numpy as np


def resize_bilinear(values: np.ndarray, *sizes: tuple[int, int]) -> np.ndarray:
    """Resize (..., height, width) to each (width, height) in turn, unaligned and without antialiasing."""
    # The axes are independent. Columns are slow to gather, so they go first, while there are few rows.
    for width, _ in sizes:
        values = _resize_axis(values, width, -1)
    for _, height in sizes:
        values = _resize_axis(values, height, -2)
    return values


def _resize_axis(values: np.ndarray, length: int, axis: int) -> np.ndarray:
    last = values.shape[axis] - 1
    places = ((np.arange(length) + 0.5) * ((last + 1) / length) - 0.5).clip(0, last)
    before = places.astype(np.intp)
    shares = (places - before).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
    steps = np.diff(values, axis=axis, append=values.take([last], axis))
    resized = steps.take(before, axis) * shares
    resized += values.take(before, axis)
    return resized
