"""The order in which an epoch meets its items."""

from collections.abc import Sequence

import numpy as np

from zoo.data import Dataset


def shuffled_batches(
    items: Sequence[int] | np.ndarray, size: int, random: np.random.Generator, kinds: np.ndarray | None = None
) -> list[list[int]]:
    """Full batches that hold every item. With `kinds`, which runs parallel, each batch is of one kind.

    A kind's last batch is filled by starting over, so that all processes have work in every step.
    """
    items = np.asarray(items)
    groups = [items] if kinds is None else [items[kinds == kind] for kind in np.unique(kinds)]
    batches = [np.resize(random.permutation(group), (-(-len(group) // size), size)) for group in groups]
    return random.permutation(np.concatenate(batches)).tolist()


def images_per_class(dataset: Dataset) -> np.ndarray:
    counts = np.zeros(len(dataset.classes), int)
    for sample in dataset.samples:
        counts[sample.classes[~sample.ignored]] += 1  # A repeated index counts once.
    return counts


def repeat_factors(dataset: Dataset, threshold: float) -> np.ndarray:
    """How often each image appears in an epoch: more, the further its rarest class is below that share.

    This is LVIS's repeat-factor sampling, but rounded up, as by the authors of the Equalized Focal Loss.
    """
    labelled = sum(not sample.ignored.all() for sample in dataset.samples)
    factors = np.sqrt(threshold * labelled / images_per_class(dataset).clip(min=1))
    most = [factors[sample.classes[~sample.ignored]].max(initial=1) for sample in dataset.samples]
    return np.ceil(np.round(most, 9)).astype(int)
