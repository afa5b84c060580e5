"""Semantic and panoptic maps: candidates compete for the pixels, one tile of the image at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.candidates import Candidates
from zoo.errors import PluginError
from zoo.mask_logits import MaskLogits, Window, sigmoid
from zoo.masks import Masks
from zoo.model import Competition, Size


@dataclass(frozen=True)
class Segments:
    owners: np.ndarray
    """(height, width): each pixel's segment, counted from 1, or 0 for none."""
    columns: np.ndarray
    """Each segment's label, as a column of the scores."""
    scores: np.ndarray

    def masks(self, numbers: Sequence[int] | np.ndarray) -> Masks:
        height, width = self.owners.shape
        return Masks.encode((self.owners == int(number) + 1 for number in numbers), width, height)


def semantic(candidates: Candidates, rule: Competition, size: Size, *, exact: bool) -> Segments:
    """A segment for each label that wins a pixel. Its score is its mean share of the labels' sums there."""
    count = candidates.scores.shape[1]
    owners, areas, shares = _blank(size, count), np.zeros(count), np.zeros(count)
    for window, sums in label_sums(candidates, rule, size, exact=exact):
        winners = sums.argmax(axis=0)
        owners[window] = winners + 1
        share = sums.max(axis=0) / np.maximum(np.abs(sums).sum(axis=0), 1e-30)
        areas += np.bincount(winners.ravel(), minlength=count)
        shares += np.bincount(winners.ravel(), share.ravel(), count)
    present = np.flatnonzero(areas)
    numbers = np.zeros(count + 1, owners.dtype)
    numbers[present + 1] = np.arange(len(present)) + 1
    scores = (shares[present] / areas[present]).clip(0, 1).astype(np.float32)
    return Segments(numbers[owners], present, scores)


def label_sums(
    candidates: Candidates, rule: Competition, size: Size, *, exact: bool = True
) -> Iterator[tuple[Window, np.ndarray]]:
    """Tile by tile, each label's sum over the candidates of score times mask probability.

    Unless `exact`, an image beyond the network's input is summed first and resized then: a map for each
    label instead of one for each candidate.
    """
    if not len(candidates.scores):
        return
    logits, weights = _logits(candidates), _sharpened(candidates.scores, rule).T
    maps = logits.read(np.arange(len(candidates.scores)))
    if not exact and logits.content and size[0] > logits.content[0]:
        yield from logits.tiles(np.tensordot(weights, sigmoid(maps), 1), size)
        return
    for window, tile in logits.tiles(maps, size):
        yield window, np.tensordot(weights, sigmoid(tile), 1)


def panoptic(candidates: Candidates, rule: Competition, size: Size, stuff: Collection[int]) -> Segments:
    """A segment for each thing and for each column in `stuff`. Its score is that of its best candidate."""
    plain = candidates.scores.max(axis=1)
    rows = np.flatnonzero(plain > rule.threshold)
    rows = rows[np.argsort(-plain[rows], kind="stable")]
    owners, stays = _compete(candidates, rule, size, rows)
    columns = candidates.scores.argmax(axis=1)[rows]

    numbers = np.zeros(len(rows) + 1, owners.dtype)
    leaders: list[int] = []
    merged: dict[int, int] = {}
    for place in np.flatnonzero(stays).tolist():
        if (column := int(columns[place])) not in merged:
            leaders.append(place)
            if column in stuff:
                merged[column] = len(leaders)
        numbers[place + 1] = merged.get(column, len(leaders))
    return Segments(numbers[owners], columns[leaders], plain[rows[leaders]])


def _compete(
    candidates: Candidates, rule: Competition, size: Size, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the rows, from 1, has each pixel within its own mask, and which rows won enough to stay."""
    owners, (won, held, covered) = _blank(size, len(rows)), np.zeros((3, len(rows)), np.int64)
    if len(rows):
        logits = _logits(candidates)
        strengths = _sharpened(candidates.scores[rows], rule).max(axis=1)[:, None, None]
        for window, tile in logits.tiles(logits.read(rows), size):
            winners = (sigmoid(tile) * strengths).argmax(axis=0)
            inside = np.take_along_axis(tile, winners[None], axis=0)[0] >= 0
            owners[window] = (winners + 1) * inside
            won += np.bincount(winners.ravel(), minlength=len(rows))
            held += np.bincount(winners[inside], minlength=len(rows))
            covered += np.count_nonzero(tile >= 0, axis=(1, 2))
    return owners, (held > 0) & (won / np.maximum(covered, 1) >= rule.min_overlap)


def _sharpened(scores: np.ndarray, rule: Competition) -> np.ndarray:
    if rule.temperature is None:
        return scores
    powers = np.exp((scores - scores.max(axis=1, keepdims=True)) / rule.temperature)
    return powers / powers.sum(axis=1, keepdims=True)


def _logits(candidates: Candidates) -> MaskLogits:
    if not isinstance(candidates.masks, MaskLogits):
        raise PluginError("The model declares segmentation, so its Candidates' `masks` must be a MaskLogits.")
    return candidates.masks


def _blank(size: Size, count: int) -> np.ndarray:
    return np.zeros(size[::-1], np.min_scalar_type(count), order="F")  # Run lengths go down the columns.
