"""A mask as one polygon, which is all that YOLO's format can hold."""

import numpy as np
from contourpy import contour_generator

from zoo.data.shapes import Encoded, to_masks

_TOLERANCE = 0.45  # In pixels. It smooths the stairs of a slanting edge, and keeps every corner.


def outline(encoded: Encoded) -> np.ndarray:
    """(N, 2) points in pixels. Further pieces and holes are joined on by lines of no width."""
    height, width = encoded["size"]
    masks = to_masks([encoded], width, height)
    x0, y0, x1, y1 = masks.bounds[0].astype(int)
    if x0 == x1:
        return np.empty((0, 2))
    inside = np.pad(masks[0][y0:y1, x0:x1], 1).astype(np.float32)
    lines = contour_generator(z=inside, line_type="Separate").lines(0.5)
    whole, *others = sorted((_simplified(np.asarray(line)) for line in lines), key=len, reverse=True)
    anchors, detours = whole, dict[int, list[np.ndarray]]()
    for ring in others:
        at = int(np.square(anchors - ring[0]).sum(axis=1).argmin())
        ring = np.roll(ring, -int(np.square(ring - anchors[at]).sum(axis=1).argmin()), axis=0)
        detours.setdefault(at, []).extend([ring, ring[:1], anchors[at : at + 1]])
    parts = [part for at in range(len(whole)) for part in (whole[at : at + 1], *detours.get(at, ()))]
    return np.concatenate(parts) + np.array([x0 - 0.5, y0 - 0.5])


def _simplified(closed: np.ndarray) -> np.ndarray:
    """Douglas and Peucker's method, on a ring whose last point repeats its first."""
    last = len(closed) - 1
    kept, spans = {0, last // 2}, [(0, last // 2), (last // 2, last)]
    while spans:
        start, end = spans.pop()
        if end - start < 2:
            continue
        chord, offsets = closed[end] - closed[start], closed[start + 1 : end] - closed[start]
        along = (offsets @ chord / max(chord @ chord, 1e-9)).clip(0, 1)
        distances = np.square(offsets - along[:, None] * chord).sum(axis=1)
        if distances.max() > _TOLERANCE**2:
            kept.add(middle := start + 1 + int(distances.argmax()))
            spans += [(start, middle), (middle, end)]
    return closed[sorted(kept)] if len(kept) > 2 else closed[:-1]
