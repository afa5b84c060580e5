"""Box proposals and their refinement, as in Deformable DETR. Boxes are (cx, cy, w, h), from 0 to 1."""

import torch
from torch import Tensor

from zoo.anchors import Shapes

# Stands for an infinite logit: its sigmoid is exactly 1, and arithmetic on it stays finite.
_OUTSIDE = 1e4
# A centre may be exactly 0.01, as in a map of 50 rows. It is outside, however a runtime rounds the division.
_BORDER = 0.01 + 1e-6


def cell_centres(shapes: Shapes, device: torch.device) -> Tensor:
    """(cells, 2): x and y of each cell, level by level and row by row."""
    centres = []
    for height, width in shapes:
        x = (torch.arange(width, device=device).float() + 0.5) / width
        y = (torch.arange(height, device=device).float() + 0.5) / height
        centres.append(torch.stack(torch.broadcast_tensors(x[None, :], y[:, None]), dim=-1).flatten(0, 1))
    return torch.cat(centres)


def anchor_logits(shapes: Shapes, device: torch.device) -> tuple[Tensor, Tensor]:
    """One square for each cell, as logits (1, cells, 4), and which are clear of the border (1, cells, 1)."""
    levels = [cell_centres([shape], device) for shape in shapes]
    anchors = torch.cat(
        [torch.cat([xy, torch.full_like(xy, 0.05 * 2**level)], dim=1) for level, xy in enumerate(levels)]
    )[None]
    inside = ((anchors > _BORDER) & (anchors < 1 - _BORDER)).all(dim=-1, keepdim=True)
    return torch.log(anchors / (1 - anchors)).masked_fill(~inside, _OUTSIDE), inside


def refine(boxes: Tensor, change: Tensor) -> Tensor:
    """Move boxes by a change to their logits, in float32 whatever precision made the change."""
    boxes = boxes.clamp(1e-5, 1 - 1e-5)
    return torch.sigmoid(torch.log(boxes / (1 - boxes)) + change.float())


def paired_overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of corners, row by row. Torchvision's would make a GPU wait for the host."""
    low, high = first.minimum(second), first.maximum(second)
    shared = _area(high[:, :2], low[:, 2:])
    union = _area(first[:, :2], first[:, 2:]) + _area(second[:, :2], second[:, 2:]) - shared
    hull = _area(low[:, :2], high[:, 2:])
    return shared / union, shared / union - (hull - union) / hull


def _area(start: Tensor, end: Tensor) -> Tensor:
    width, height = (end - start).clamp(min=0).unbind(dim=1)
    return width * height
