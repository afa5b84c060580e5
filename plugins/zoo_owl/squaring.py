"""OWLv2's preprocessing: pad to a square with black, blur against aliasing, and resample linearly."""

import numpy as np

_ROWS_AT_ONCE = 64


def pad_and_resize(pixels: np.ndarray, side: int) -> np.ndarray:
    """From (height, width, 3) bytes to (side, side, 3) floats. The padded image is never built."""
    taps, weights = _filter(max(pixels.shape[:2]), side)
    for _ in range(2):
        pixels = _resample_rows(pixels, taps, weights).transpose(1, 0, 2)
    return np.ascontiguousarray(pixels)


def _filter(length: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output position, the input positions that it reads and their weights: both (side, taps)."""
    factor = length / side
    sigma = max((factor - 1) / 2, 1e-9)
    radius = int(4 * sigma + 0.5)
    blur = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    blur /= blur.sum()
    centres = (np.arange(side) + 0.5) * factor - 0.5
    left = np.floor(centres).astype(int)
    share = (centres - left)[:, None]
    weights = (1 - share) * np.append(blur, 0) + share * np.insert(blur, 0, 0)
    taps = left[:, None] + np.arange(-radius, radius + 2)
    mirrored = length - 1 - np.abs(length - 1 - np.abs(taps))
    return mirrored.clip(min=0), weights.astype(np.float32)


def _resample_rows(pixels: np.ndarray, taps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    result = np.zeros((len(taps), *pixels.shape[1:]), np.float32)
    weights = np.where(taps < len(pixels), weights, 0)  # Taps past the end read the black padding.
    taps = taps.clip(max=len(pixels) - 1)
    pixels = np.ascontiguousarray(pixels)
    for start in range(0, len(taps), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        if weights[rows].any():
            result[rows] = np.einsum("rt,rtwc->rwc", weights[rows], pixels[taps[rows]])
    return result
