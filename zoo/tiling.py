"""Looking at an image in overlapping tiles, and joining their candidates into those of the whole image.

Tiles come in levels, each three times as coarse as the last, up to the whole image. What a tile's edge cuts
is dropped there: it lies whole in a neighbour if it is smaller than their overlap, and is else large enough
for the next level.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from zoo.ahead import ahead
from zoo.box_masks import masks_for
from zoo.boxes import area, clip, iou
from zoo.candidates import Candidates, Pairs
from zoo.engine import Engine, Job, Passes, Result
from zoo.errors import UsageError
from zoo.masks import Masks
from zoo.model import Model, Size
from zoo.sources import Source

SMALLEST_TILE = 32
MOST_TILES = 4096

_USUAL_RESOLUTION = 800
_OVERLAP = 0.2
_LEVEL_STEP = 3
_EDGE = 0.015  # Of a tile's side. A box that ends this near a seam was cut by it.
_LARGEST = 0.15  # Of the next level's view. A larger thing is judged better there, in its surroundings.
_SAME_BOX = 0.5
_STRIP_SHAPE = 3
_STRIP_TILE_SHAPE = 2
_STRIP_LENGTHS = 16  # However thin a strip is, its tiles are no shorter than this part of it.


class Tile(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    largest: float = math.inf
    """The area of the largest box that it reports."""

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def box(self) -> np.ndarray:
        return np.array([self.left, self.top, self.left + self.width, self.top + self.height], np.float32)

    @property
    def offset(self) -> np.ndarray:
        return np.array([self.left, self.top] * 2, np.float32)


def tiles_for(size: Size, resolution: int | None, tile: bool | int | None) -> list[Tile]:
    """`tile` is their longest side, or True for the model's own. With None, only a strip gets any."""
    short, long = sorted(size)
    resolution = resolution or _USUAL_RESOLUTION
    if tile is False:
        return []
    strip: list[Tile] = []
    if long > _STRIP_SHAPE * short:
        # An upright thing may span a strip, so neighbours overlap by half.
        length = max(_STRIP_TILE_SHAPE * short, resolution / 2, long / _STRIP_LENGTHS)
        strip = _levels(size, length, 0.5, 1.5, limited=False)
    if tile is None:
        return strip
    if tile is True:  # Even a small image is cut in two, since that is what was asked for.
        tile = max(min(resolution, math.ceil(long * 0.6)), SMALLEST_TILE)
    if strip and tile >= short:
        return _levels(size, min(tile, length), 0.5, 1, limited=False)
    grid = _levels(size, tile, _OVERLAP, 1, limited=True)
    return [one for one in grid if not strip or max(one.size) < short] + strip


def _levels(size: Size, side: float, overlap: float, reach: float, *, limited: bool) -> list[Tile]:
    """The finest level is made if the image is `reach` times as long as `side`, and others at twice."""
    grids: list[list[list[tuple[int, int]]]] = []
    while max(size) > side * (2 if grids else reach):
        grids.append([_spans(length, side, overlap) for length in size])
        side *= _LEVEL_STEP
    if (count := sum(len(across) * len(down) for across, down in grids)) > MOST_TILES:
        raise UsageError(
            f"{size[0]} x {size[1]} pixels make {count:,} tiles, over the limit of {MOST_TILES:,}."
        )
    views = [across[0][1] * down[0][1] for across, down in grids] + [math.prod(size)]
    return [
        Tile(left, top, width, height, _LARGEST**2 * above if limited else math.inf)
        for (across, down), above in zip(grids, views[1:], strict=True)
        for top, height in down
        for left, width in across
    ]


def _spans(length: int, side: float, overlap: float) -> list[tuple[int, int]]:
    """Starts and lengths. All are equally long, so that none is a sliver and they share batches."""
    count = max(math.ceil((length / side - overlap) / (1 - overlap) - 1e-9), 1)
    span = math.ceil(length / (count - (count - 1) * overlap) - 1e-9)
    return [(round(start), span) for start in np.linspace(0, length - span, count)]


def run_tiles(
    engine: Engine, job: Job, whole: Sequence[Result], passes: Passes, tiles: Sequence[Tile]
) -> list[Result]:
    """For each pass, the candidates of the whole image and then those of its tiles.

    Rows are chosen by their boxes alone, so a family with fixed boxes has the same rows in every pass.
    """
    views = [Tile(0, 0, *job.size), *tiles]
    parts = [[_part(engine.model, result, views[0], job)] for result in whole]
    for batch in ahead(_batches(engine, job, tiles)):
        for (tile, _), results in zip(batch, engine.run([one for _, one in batch], passes), strict=True):
            for column, result in zip(parts, results, strict=True):
                column.append(_part(engine.model, result.foreground(), tile, job))
    return [_joined([_left_to_finer(part, column, job.size) for part in column]) for column in parts]


class Merged(Model):
    """Stands in for the model under `raw`, once its own selection has been made in each tile."""

    def raw_selection(self, candidates: Candidates) -> Pairs:
        return candidates.above(0).without_duplicates(self.checkpoint.entry.nms_iou)


def masks_in_tiles(
    engine: Engine, job: Job, boxes: np.ndarray, labels: Sequence[str], tiles: Sequence[Tile]
) -> Masks:
    """Each mask is made in the smallest view that holds its box whole. `job` need not be this engine's."""
    views = [*sorted(tiles, key=lambda tile: math.prod(tile.size)), Tile(0, 0, *job.size)]
    homes = np.array([_is_whole(boxes, view, job.size) for view in views]).argmax(axis=0)
    used, runs = np.unique(homes).tolist(), dict[int, np.ndarray]()
    for home, one in zip(used, _jobs(engine, job, [views[home] for home in used]), strict=True):
        rows, view = np.flatnonzero(homes == home), views[home]
        masks = masks_for(engine, one, boxes[rows] - view.offset, [labels[row] for row in rows.tolist()])
        pasted = Masks.encode((_pasted(mask, view, job.size) for mask in masks), *job.size)
        runs.update(zip(rows.tolist(), pasted.runs, strict=True))
    return Masks([runs[row] for row in range(len(boxes))], *job.size)


def _jobs(engine: Engine, job: Job, tiles: Sequence[Tile]) -> Iterator[Job]:
    image = job.source.picture(colour_profile=not job.raw).image
    for tile in tiles:
        crop = image.crop((tile.left, tile.top, tile.left + tile.width, tile.top + tile.height))
        crop.info = {}
        yield engine.load(Source(None, crop), job.raw)


def _batches(
    engine: Engine, job: Job, tiles: Sequence[Tile]
) -> Generator[list[tuple[Tile, Job]], None, None]:
    batch = []
    for pair in zip(tiles, _jobs(engine, job, tiles), strict=True):
        batch.append(pair)
        if len(batch) >= engine.batch_size:
            yield batch
            batch = []
    yield batch


@dataclass(frozen=True)
class _Part:
    """What one view adds: boxes in the image's pixels, and the rows that the model gave them."""

    view: Tile
    result: Result
    rows: np.ndarray

    def only(self, kept: np.ndarray) -> "_Part":
        result = replace(self.result, boxes=self.result.boxes[kept], scores=self.result.scores[kept])
        return _Part(self.view, result, self.rows[kept])


def _part(model: Model, result: Result, view: Tile, job: Job) -> _Part:
    boxes, scores, rows = result.boxes, result.scores, np.arange(len(result.boxes))
    if job.raw:
        pairs = model.raw_selection(result)
        boxes, rows = pairs.boxes, pairs.rows
        scores = np.full((len(pairs), scores.shape[1]), -1, np.float32)
        scores[np.arange(len(pairs)), pairs.phrases] = pairs.scores
    boxes = clip(boxes, view.size) + view.offset
    kept = _is_whole(boxes, view, job.size) & (area(boxes) <= view.largest)
    return _Part(view, Result(boxes, scores, result.masks), rows).only(kept)


def _left_to_finer(part: _Part, parts: Sequence[_Part], size: Size) -> _Part:
    """A view has no say on what a finer one has seen well: a few blurred pixels resemble many things."""
    boxes = part.result.boxes
    kept = np.ones(len(boxes), bool)
    for finer in parts:
        if math.prod(finer.view.size) < math.prod(part.view.size):
            # With room to spare, so that no thing falls between two views whose boxes differ a little.
            fits = _is_whole(boxes, finer.view, size, 2 * _EDGE) & (area(boxes) <= 0.8 * finer.view.largest)
            held = np.flatnonzero(kept & fits)
            kept[held] = iou(boxes[held], finer.result.boxes).max(axis=1, initial=0) < _SAME_BOX
    return part.only(kept)


def _is_whole(boxes: np.ndarray, view: Tile, size: Size, margin: float = _EDGE) -> np.ndarray:
    gaps = (boxes - view.box) * (1, 1, -1, -1)
    is_seam = view.box != (0, 0, *size)
    return ((gaps > margin * np.array(view.size * 2)) | ~is_seam).all(axis=1)


def _joined(parts: Sequence[_Part]) -> Result:
    starts = np.cumsum([0, *(len(part.rows) for part in parts)])

    def masks(rows: np.ndarray, size: Size) -> Iterator[np.ndarray]:
        homes = np.searchsorted(starts, rows, side="right") - 1
        for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(homes)) + 1):
            part = parts[home := homes[places[0]]]
            assert part.result.masks is not None
            for mask in part.result.masks(part.rows[rows[places] - starts[home]], part.view.size):
                yield _pasted(mask, part.view, size)

    boxes = np.concatenate([part.result.boxes for part in parts])
    scores = np.concatenate([part.result.scores for part in parts])
    return Result(boxes, scores, masks if parts[0].result.masks else None)


def _pasted(mask: np.ndarray, view: Tile, size: Size) -> np.ndarray:
    whole = np.zeros(size[::-1], bool, order="F")  # Run lengths go down the columns.
    whole[view.top : view.top + view.height, view.left : view.left + view.width] = mask
    return whole
