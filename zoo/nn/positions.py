"""DETR's sine positions (Carion et al., 2020)."""

import math

import torch
from torch import Tensor


def sine_code(values: Tensor, width: int, temperature: float = 10_000) -> Tensor:
    """(..., K) to (..., K * width): sines and cosines of each value, interleaved."""
    periods = temperature ** (torch.arange(0, width, 2, device=values.device).float() / width)
    angles = values[..., None] * (2 * math.pi) / periods
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-3)


def cell_codes(
    rows: int, columns: int, width: int, device: torch.device, temperature: float = 10_000
) -> Tensor:
    """(cells, width) for a map without padding, row by row. Half of the channels give y, and the rest x."""
    y, x = (
        sine_code(
            (torch.arange(size, device=device).float()[:, None] + 1) / (size + 1e-6), width // 2, temperature
        )
        for size in (rows, columns)
    )
    return torch.cat(torch.broadcast_tensors(y[:, None], x[None, :]), dim=-1).flatten(0, 1)


def box_codes(boxes: Tensor, width: int) -> Tensor:
    """(..., 4) as (cx, cy, w, h) to (..., 2 * width), with y before x as in DAB-DETR (Liu et al., 2022)."""
    return sine_code(torch.cat([boxes[..., 1:2], boxes[..., :1], boxes[..., 2:]], dim=-1), width // 2)
