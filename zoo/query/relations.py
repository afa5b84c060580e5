"""How well boxes stand in a relation to other boxes, from 0 to 1."""

import numpy as np

from zoo.boxes import area, containment, iou
from zoo.query.calibrating import sigmoid

_SAME_THING = 0.7


def relation_fit(kind: str, boxes: np.ndarray, present: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(boxes, others). `present` says how surely each of `boxes` is a thing of its kind."""
    if kind in ("wears", "has"):
        return _owns(boxes, present, others, reach=0.05 if kind == "wears" else 0.25)
    same = iou(boxes, others) > _SAME_THING
    if kind == "is":
        return same.astype(float)
    return _spatial(kind, boxes, others) * ~same


def first_by_distance(
    boxes: np.ndarray, present: np.ndarray, others: np.ndarray, *, nearest: bool
) -> np.ndarray:
    """(boxes,): whether no other of `boxes` is nearer to, or farther from, the closest of `others`."""
    apart = _gaps(boxes, others) + np.linalg.norm(_offsets(boxes, others), axis=2)
    apart = np.where(iou(boxes, others) > _SAME_THING, np.inf, apart).min(axis=1)
    separate = np.isfinite(apart)
    keys = np.log(np.where(separate, apart, 0) + 1) * (1 if nearest else -1)
    ahead = present * separate * sigmoid((keys[:, None] - keys) / 0.03) * (iou(boxes, boxes) < 0.5)
    return np.prod(1 - ahead, axis=1) * separate


def between(boxes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(boxes, first, second): seen from between two boxes, they lie in opposite directions."""
    ways = [_offsets(boxes, others) for others in (first, second)]
    ways = [way / np.maximum(np.linalg.norm(way, axis=2, keepdims=True), 1e-6) for way in ways]
    apart = [iou(boxes, others) <= _SAME_THING for others in (first, second)]
    opposite = sigmoid((-np.einsum("bfk,bsk->bfs", *ways) - 0.4) / 0.1)
    return opposite * apart[0][:, :, None] * apart[1][:, None, :]


def _spatial(kind: str, boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    sizes, other_sizes = boxes[:, None, 2:] - boxes[:, None, :2], others[:, 2:] - others[:, :2]
    # Towards the other, in halves of the smaller box's width and height.
    across, down = np.moveaxis(_offsets(boxes, others) / np.minimum(sizes, other_sizes) * 2, 2, 0)
    gap = _gaps(boxes, others) / ((np.sqrt(area(boxes))[:, None] + np.sqrt(area(others))) / 2)
    near, touching = sigmoid((0.8 - gap) / 0.2) * (1 - gap.clip(max=1) / 5), sigmoid((0.15 - gap) / 0.04)
    shared = np.minimum(boxes[:, 2:3], others[:, 2]) - np.maximum(boxes[:, 0:1], others[:, 0])
    in_line = sigmoid((shared / np.minimum(sizes, other_sizes)[..., 0] - 0.25) / 0.08)
    # How far down the other its foot is: 0 at the top edge and 1 at the bottom one.
    foot = (boxes[:, 3:4] - others[:, 1]) / other_sizes[:, 1]
    match kind:
        case "left" | "right":
            return sigmoid(((across if kind == "left" else -across) - 0.5) / 0.15) * (0.8 + 0.2 * near)
        case "above" | "below":
            return sigmoid(((down if kind == "above" else -down) - 0.3) / 0.15) * (0.2 + 0.8 * in_line)
        case "front" | "behind":
            return sigmoid((foot - 1 if kind == "front" else 1 - foot) / 0.03) * (0.2 + 0.8 * near)
        case "on":
            rests = in_line * touching * sigmoid(down / 0.2)
            # Seen from above, a thing may lie anywhere on another; but so may one that is under it.
            lies = sigmoid((containment(boxes, others) - 0.8) / 0.05) * sigmoid((0.92 - foot) / 0.03)
            return np.maximum(rests, lies)
        case "inside":
            return sigmoid((containment(boxes, others) - 0.45) / 0.1)
        case "belongs":
            return _within(boxes, others, 0.25)
        case "touches":
            return touching
    return near


def _owns(boxes: np.ndarray, present: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """Where people overlap, a hat goes to the one that it sits on most squarely."""
    within = _within(others, boxes, reach).T * (iou(boxes, others) < 0.9)
    off_centre = _offsets(boxes, others)[..., 0] / (boxes[:, 2:3] - boxes[:, 0:1])
    claim = within * np.exp(-2 * off_centre**2)
    strongest = (claim * present[:, None]).max(axis=0)
    return within * np.minimum(claim / np.maximum(strongest, 1e-6), 1) ** 4


def _within(boxes: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    margin = np.sqrt(area(others))[:, None] * reach * np.array([-1, -1, 1, 1])
    return sigmoid((containment(boxes, others + margin) - 0.5) / 0.1)


def _offsets(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (others[:, :2] + others[:, 2:]) / 2 - (boxes[:, None, :2] + boxes[:, None, 2:]) / 2


def _gaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    gaps = np.maximum(others[:, :2] - boxes[:, None, 2:], boxes[:, None, :2] - others[:, 2:])
    return np.linalg.norm(gaps.clip(min=0), axis=2)
