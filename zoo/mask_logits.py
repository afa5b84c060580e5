"""Masks as a network gives them, small and soft, and their way to an image's size at little memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from zoo.errors import WeightsError
from zoo.resampling import resize_bilinear
from zoo.runtimes.base import to_numpy

Window = tuple[slice, slice]

_MAPS_AT_ONCE = 16
_TILE_VALUES = 2**20
_TILE_SIDE = 256


class NotFiniteError(WeightsError):
    """Logits that overflowed, or that come from damaged weights."""


@dataclass(frozen=True)
class MaskLogits:
    """A map of logits for each candidate, whose mask is where it is above 0. Fits `Candidates.masks`."""

    maps: Callable[[np.ndarray], Any]
    """From rows to their (rows, h, w) logits, as an array or a tensor. Asked only for the rows in use."""
    padded: tuple[int, int] | None = None
    """The (width, height) of the network's input, to which the maps are first resized bilinearly."""
    content: tuple[int, int] | None = None
    """The (width, height) of the image within that input, at its top left. The rest is cut off."""
    cubic: bool = False
    """The last resize, to the original size, is bicubic with antialiasing instead of bilinear."""

    def __call__(self, rows: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray]:
        for values in self._one_by_one(rows):
            mask = np.empty(size[::-1], bool, order="F")  # Run lengths go down the columns.
            for window, tile in self.tiles(values, size):
                mask[window] = tile[0] > 0
            yield mask

    def certainty(self, rows: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """For each row, the mean probability within its mask at that size, or 0 if the mask is empty."""
        distinct, places = np.unique(rows, return_inverse=True)
        means = []
        for values in self._one_by_one(distinct):
            total, area = 0.0, 0
            for _, tile in self.tiles(values, size):
                inside = tile[tile > 0]
                total, area = total + float(sigmoid(inside).sum()), area + inside.size
            means.append(total / max(area, 1))
        return np.array(means, np.float32)[places]

    def read(self, rows: np.ndarray) -> np.ndarray:
        if not np.isfinite(maps := to_numpy(self.maps(rows))).all():
            raise NotFiniteError("The model gives masks that are not finite. Try --precision float32.")
        return maps

    def tiles(self, maps: np.ndarray, size: tuple[int, int]) -> Iterator[tuple[Window, np.ndarray]]:
        """Resize (N, h, w) maps piece by piece: each window of the image, with its (N, rows, columns)."""
        side = min(max(math.isqrt(_TILE_VALUES // len(maps)), 16), _TILE_SIDE)
        across, down = (
            _blocks(
                maps.shape[2 - axis],
                self.padded and self.padded[axis],
                self.content and self.content[axis],
                size[axis],
                self.cubic,
                side,
            )
            for axis in (0, 1)
        )
        for rows, from_rows, row_weights in down:
            band = row_weights @ maps[:, from_rows]
            for columns, from_columns, column_weights in across:
                yield (rows, columns), band[:, :, from_columns] @ column_weights.T

    def _one_by_one(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(rows), _MAPS_AT_ONCE):
            yield from self.read(rows[start : start + _MAPS_AT_ONCE])[:, None]


def sigmoid(logits: np.ndarray) -> np.ndarray:
    values = np.tanh(logits * np.float32(0.5))  # This form cannot overflow.
    values += 1
    values *= 0.5
    return values


@lru_cache(maxsize=32)
def _blocks(
    cells: int, padded: int | None, content: int | None, length: int, cubic: bool, side: int
) -> list[tuple[slice, slice, np.ndarray]]:
    """Every step is linear, so one matrix does them all along an axis. These are its non-zero blocks."""
    weights = np.eye(cells, dtype=np.float32)
    if padded:
        weights = resize_bilinear(weights, (cells, padded))
    weights = weights[:content]
    weights = _cubic_rows(weights, length) if cubic else resize_bilinear(weights, (cells, length))
    blocks = []
    for start in range(0, length, side):
        part = slice(start, start + side)
        used = np.flatnonzero(weights[part].any(axis=0))
        source = slice(used[0], used[-1] + 1)
        blocks.append((part, source, weights[part, source].copy()))
    return blocks


def _cubic_rows(values: np.ndarray, length: int) -> np.ndarray:
    """Keys' kernel with a = -0.5, widened when shrinking: PyTorch's bicubic under `antialias`."""
    scale = len(values) / length
    width = max(scale, 1)
    centres = (np.arange(length)[:, None] + 0.5) * scale
    taps = np.floor(centres - 2 * width).astype(np.intp) + np.arange(math.ceil(4 * width) + 2)
    x = np.abs(taps + 0.5 - centres) / width
    shares = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2)
    shares *= (x < 2) & (taps >= 0) & (taps < len(values))
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    resized = np.zeros((length, values.shape[1]), np.float32)
    for tap, share in zip(taps.T, shares.T, strict=True):
        resized += values.take(tap, axis=0, mode="clip") * share[:, None]
    return resized
