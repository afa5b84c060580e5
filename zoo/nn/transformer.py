"""DETR's post-norm encoder (Carion et al., 2020), under its tensor names. Tokens are (batch, N, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class PackedAttention(nn.Module):
    """The weights of `nn.MultiheadAttention`, whose own forward pass bakes lengths into a trace."""

    def __init__(self, width: int, heads: int, dropout: float = 0) -> None:
        super().__init__()
        self.heads, self.head_width, self.dropout = heads, width // heads, dropout
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * width, width)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, allowed: Tensor | None = None) -> Tensor:
        """`allowed` broadcasts to (batch, heads, queries, keys), and is false where a key is padding."""
        queries, keys, values = map(self.by_head, self.project(queries, keys, values))
        dropout = float(self.dropout * self.training)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, allowed, dropout)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))

    def project(self, *inputs: Tensor) -> list[Tensor]:
        """The queries, keys and values."""
        parts = zip(inputs, self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3), strict=True)
        return [functional.linear(*part) for part in parts]

    def by_head(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(tokens.shape[0], -1, self.heads, self.head_width).transpose(1, 2)


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.self_attn, self.dropout = PackedAttention(width, heads, dropout), nn.Dropout(dropout)
        self.linear1, self.linear2 = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(
        self, tokens: Tensor, positions: Tensor, allowed: Tensor | None = None, wanted: int | None = None
    ) -> Tensor:
        """With `wanted`, only the first so many tokens are computed."""
        placed = tokens + positions
        own, asking = (tokens, placed) if wanted is None else (tokens[:, :wanted], placed[:, :wanted])
        tokens = self.norm1(own + self.dropout(self.self_attn(asking, placed, tokens, allowed)))
        return self.norm2(tokens + self.dropout(self.linear2(self.dropout(self.linear1(tokens).relu_()))))


class Encoder(nn.Module):
    """Positions join the queries and keys of every layer, and never the values. There is no final norm."""

    def __init__(
        self, depth: int = 6, width: int = 256, heads: int = 8, hidden: int = 2048, dropout: float = 0
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(width, heads, hidden, dropout) for _ in range(depth))

    def forward(self, tokens: Tensor, positions: Tensor, allowed: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            tokens = layer(tokens, positions, allowed)
        return tokens
