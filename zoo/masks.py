"""Binary masks, held as run lengths: a mask of a 12-megapixel photo takes kilobytes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Masks:
    """Reads as a boolean array of (N, height, width). `masks[i]` is one mask; `np.asarray(masks)` is all."""

    runs: Sequence[np.ndarray]
    """For each mask, the lengths of its runs down the columns, starting with a run of False, as in COCO."""
    width: int
    height: int

    @classmethod
    def encode(cls, masks: Iterable[np.ndarray], width: int, height: int) -> "Masks":
        runs = []
        for mask in masks:
            if np.shape(mask) != (height, width) or mask.dtype != bool:
                raise ValueError(
                    f"a mask is {mask.dtype} {np.shape(mask)}, and must be bool {(height, width)}"
                )
            flat = mask.ravel(order="F")
            changes = np.flatnonzero(np.diff(flat, prepend=False))
            runs.append(np.diff(changes, prepend=0, append=flat.size).astype(np.uint32))
        return cls(runs, width, height)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.height, self.width

    @property
    def areas(self) -> np.ndarray:
        return np.array([runs[1::2].sum() for runs in self.runs], np.int64)

    @property
    def bounds(self) -> np.ndarray:
        """(N, 4) boxes around the masks, or zeros for an empty one."""
        boxes = np.zeros((len(self), 4), np.float32)
        for box, runs in zip(boxes, self.runs, strict=True):
            ends = np.cumsum(runs, dtype=np.int64)
            if len(ends) > 1:
                (left, top), (right, bottom) = (divmod(n, self.height) for n in (ends[:-1:2], ends[1::2] - 1))
                wraps = (right > left).any()  # A run that goes on in the next column touches both edges.
                rows = (0, self.height) if wraps else (top.min(), bottom.max() + 1)
                box[:] = left[0], rows[0], right[-1] + 1, rows[1]
        return boxes

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, rows: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> "Masks": ...
    def __getitem__(self, rows: Any) -> "np.ndarray | Masks":
        chosen = np.arange(len(self))[rows]
        if chosen.ndim:
            return Masks([self.runs[row] for row in chosen], self.width, self.height)
        runs = self.runs[chosen]
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(self.width, self.height).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        stack = np.empty(self.shape, dtype or bool)
        for row, mask in enumerate(self):
            stack[row] = mask
        return stack

    def __repr__(self) -> str:
        return f"<{len(self)} masks of {self.width} x {self.height}>"

    def to_coco(self) -> list[dict[str, Any]]:
        """Compressed run-length encodings, as `pycocotools.mask.decode` reads them."""
        return [{"size": [self.height, self.width], "counts": _compress(runs)} for runs in self.runs]


def _compress(runs: np.ndarray) -> str:
    """COCO's string: from the fourth run on, the change from two runs back, in signed groups of five bits."""
    values = runs.astype(np.int64)
    values[3:] -= runs[1:-2]
    shifted = values[:, None] >> 5 * np.arange(7)
    # A value goes on while what is left of it does not fit in five signed bits.
    goes_on = (shifted < -16) | (shifted > 15)
    written = np.column_stack([np.ones(len(values), bool), goes_on[:, :-1]])
    return (48 + (shifted & 31) + 32 * goes_on)[written].astype(np.uint8).tobytes().decode("ascii")
