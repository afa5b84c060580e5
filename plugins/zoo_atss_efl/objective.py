"""The three losses of the detector: class, box, and the box's predicted IoU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.anchors import move_anchors
from zoo.nn import paired_overlaps
from zoo_atss_efl.assignment import UNMATCHED, assign
from zoo_atss_efl.loss import BACKGROUND, IGNORED, EqualizedFocalLoss, shared_normalizer


class Truth(NamedTuple):
    """What one image holds, in pixels of the network's input."""

    boxes: np.ndarray
    classes: np.ndarray
    """From 0."""
    ignored: np.ndarray
    """Boxes in which background is not taught, such as crowds."""


class Targets(NamedTuple):
    labels: Tensor
    """(batch, anchors), as the loss takes them."""
    positives: Tensor
    """(P,) places in the flattened `labels`. They are found on the host, so a GPU never waits for them."""
    anchors: Tensor
    """(P, 3)"""
    boxes: Tensor
    """(P, 4)"""

    @classmethod
    def of(cls, levels: Sequence[np.ndarray], truths: Sequence[Truth]) -> "Targets":
        anchors = np.concatenate(levels)
        labels, boxes = np.full((len(truths), len(anchors)), BACKGROUND), []
        for row, truth in zip(labels, truths, strict=True):
            for region in truth.ignored:
                row[((anchors[:, :2] > region[:2]) & (anchors[:, :2] < region[2:])).all(axis=1)] = IGNORED
            matched = assign(levels, truth.boxes)
            positive = matched != UNMATCHED
            row[positive] = truth.classes[matched[positive]] + 1
            boxes.append(truth.boxes[matched[positive]])
        positives = np.flatnonzero(labels > BACKGROUND)
        arrays = labels, positives, anchors[positives % len(anchors)], np.concatenate(boxes, dtype=np.float32)
        return cls(*map(torch.from_numpy, arrays))


def losses(
    class_loss: EqualizedFocalLoss, logits: Tensor, deltas: Tensor, iou_logits: Tensor, targets: Targets
) -> dict[str, Tensor]:
    """The head's outputs are (batch, anchors, N), in any precision."""
    deltas, iou_logits = (part.flatten(0, 1)[targets.positives].float() for part in (deltas, iou_logits))
    overlaps, generalised = paired_overlaps(move_anchors(targets.anchors, deltas, torch), targets.boxes)
    overlaps = overlaps.detach()
    count, weight = shared_normalizer(torch.stack([torch.ones_like(overlaps).sum(), overlaps.sum()]))
    surprise = functional.binary_cross_entropy_with_logits(iou_logits[:, 0], overlaps, reduction="sum")
    return {
        "class": class_loss(logits, targets.labels, count),
        "box": ((1 - generalised) * overlaps).sum() / weight,
        "IoU": surprise / count,
    }
