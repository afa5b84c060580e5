"""Mistakes that leave a file well formed and every figure wrong."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.dataset import Sample
from zoo.data.records import DataError, some
from zoo.notes import note

_OVERRUN = 1.05


def check_boxes(path: Path, samples: Sequence[Sample], boxes: Sequence[np.ndarray]) -> None:
    """`boxes` has each sample's, as corners. Only samples of a known size count."""
    sized = [n for n, sample in enumerate(samples) if min(sample.width, sample.height) > 2 and len(boxes[n])]
    if not sized:
        return
    every = np.concatenate([boxes[n] for n in sized])
    sizes = np.repeat(
        [(samples[n].width, samples[n].height) for n in sized], [len(boxes[n]) for n in sized], 0
    )
    starts, extents = every[:, :2], every[:, 2:] - every[:, :2]
    if max(starts.max(), extents.max()) <= 1 and extents.max() > 0:
        raise DataError(f"No number of the boxes in {path} is above 1. They must be pixels, not fractions.")
    overrun = (every[:, 2:] > sizes * _OVERRUN).any(axis=1)
    fit_as_corners = ((extents > starts) & (extents <= sizes * _OVERRUN)).all()
    if path.suffix.lower() == ".json" and overrun.mean() > 0.25 and fit_as_corners:
        raise DataError(
            f"{overrun.sum():,} of the {len(every):,} boxes in {path} run out of their image, and all "
            "would fit as two corners. A bbox must be [x, y, width, height]."
        )


def note_twin_classes(path: Path, classes: Sequence[str]) -> None:
    spellings = defaultdict(list)
    for name in classes:
        spellings[" ".join(name.casefold().split())].append(repr(name))
    if twins := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        note(f"{path} has classes that differ only in case or spacing, and they count apart: {some(twins)}.")
