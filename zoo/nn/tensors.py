"""Small tensor operations that trace for any shape."""

from collections.abc import Sequence

import torch
from torch import Tensor


def flatten_maps(maps: Sequence[Tensor]) -> Tensor:
    """Maps of (batch, channels, height, width) as one sequence, (batch, cells, channels)."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in maps], dim=1)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Rows (batch, K) of values (batch or 1, N, channels)."""
    values = values.expand(rows.shape[0], -1, -1)
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[2]))


def unit_length(vectors: Tensor, eps: float = 1e-12) -> Tensor:
    vectors = vectors.float()
    return vectors / (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + eps)


def example_features(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def example_tokens(phrases: int, length: int, vocabulary: int) -> Tensor:
    return torch.randint(vocabulary, (phrases, length), generator=torch.Generator().manual_seed(0))
