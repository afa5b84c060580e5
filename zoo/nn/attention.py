"""Attention over the weights of transformers' detection layers: fused, traceable, and free of host syncs."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.anchors import Shapes


class Attention(nn.Module):
    """Multi-head attention, for a layer with `query`, `key`, `value` and `out_proj`."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = layer.query, layer.key, layer.value, layer.out_proj
        self.heads = layer.num_attention_heads
        self.head_width = layer.attention_head_size

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, allowed: Tensor | None = None) -> Tensor:
        mixed = functional.scaled_dot_product_attention(
            self._split(self.query(queries)),
            self._split(self.key(keys)),
            self._split(self.value(values)),
            allowed,
        )
        return self.output(mixed.transpose(1, 2).flatten(2))

    def _split(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(tokens.shape[0], -1, self.heads, self.head_width).transpose(1, 2)


class DeformableAttention(nn.Module):
    """Multi-scale deformable attention (Zhu et al., 2021). Sampling positions are always float32."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.offsets, self.weights = layer.sampling_offsets, layer.attention_weights
        self.value, self.output = layer.value_proj, layer.output_proj
        self.heads, self.levels, self.points = layer.n_heads, layer.n_levels, layer.n_points
        self.head_width = layer.d_model // layer.n_heads

    @classmethod
    def sized(cls, width: int, heads: int, levels: int, points: int) -> "DeformableAttention":
        """With layers of its own, for a network that is not transformers'."""
        samples = heads * levels * points
        sizes = {
            "sampling_offsets": 2 * samples,
            "attention_weights": samples,
            "value_proj": width,
            "output_proj": width,
        }
        layers = {name: nn.Linear(width, size) for name, size in sizes.items()}
        return cls(SimpleNamespace(d_model=width, n_heads=heads, n_levels=levels, n_points=points, **layers))

    def forward(self, queries: Tensor, memory: Tensor, shapes: Shapes, around: Tensor) -> Tensor:
        """Each of (batch, N, width) queries samples (batch, cells, width) memory, whose levels have `shapes`.

        `around` is a point (batch or 1, N, 2), with offsets counted in cells, or a box (batch, N, 4).
        """
        batch, count = queries.shape[:2]
        # Heads join the batch axis, which is the layout that grid_sample takes.
        offsets = self.offsets(queries).float().view(batch, count, self.heads, self.levels, self.points, 2)
        offsets = offsets.permute(3, 4, 0, 2, 1, 5).contiguous()  # (level, point, batch, head, N, 2)
        weights = self.weights(queries).view(batch, count, self.heads, -1).softmax(-1).float()
        weights = weights.permute(3, 0, 2, 1).contiguous().view(self.levels * self.points, -1, 1, 1, count)
        shares = iter(weights.unbind())
        centres = 2 * around[:, None, :, :2] - 1
        start, total = 0, None
        for (height, width), level_offsets in zip(shapes, offsets.unbind(), strict=True):
            values = self.value(memory[:, start : start + height * width]).float()
            values = values.transpose(1, 2).contiguous().view(-1, self.head_width, height, width)
            start = start + height * width
            if around.shape[-1] == 4:
                step = around[:, None, :, 2:] / self.points
            else:
                two = around.new_full((1,), 2)
                step = torch.cat([two / width, two / height])
            grids = (centres + level_offsets * step).view(self.points, -1, 1, count, 2)
            # Point by point: all of a level's samples at once would be four times the size of the result.
            for grid in grids.unbind():
                sampled = functional.grid_sample(values, grid, align_corners=False)
                total = sampled * next(shares) if total is None else total.addcmul(sampled, next(shares))
        assert total is not None
        return self.output(total.reshape(batch, self.heads * self.head_width, count).transpose(1, 2))
