"""The text encoder: CLIP's design, with weights and a context length of its own."""

import torch
from torch import Tensor, nn

from zoo.nn import PackedAttention, attend_along_paths, unit_length

TEXT_WIDTH = 512
VOCABULARY = 49_408
_HEADS = 8
_DEPTH = 12
_EPS = 1e-12


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(TEXT_WIDTH, _EPS), nn.LayerNorm(TEXT_WIDTH, _EPS)
        self.attn = PackedAttention(TEXT_WIDTH, _HEADS)
        self.c_fc, self.c_proj = nn.Linear(TEXT_WIDTH, 4 * TEXT_WIDTH), nn.Linear(4 * TEXT_WIDTH, TEXT_WIDTH)

    def forward(self, tokens: Tensor, paths: Tensor, places: Tensor) -> Tensor:
        normed = self.ln_1(tokens)
        projected = self.attn.project(normed, normed, normed)
        tokens = tokens + self.attn.out_proj(attend_along_paths(projected, _HEADS, paths, places))
        hidden = self.c_fc(self.ln_2(tokens))
        return tokens + self.c_proj(hidden * torch.sigmoid(1.702 * hidden))


class TextEncoder(nn.Module):
    def __init__(self, context: int) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(VOCABULARY, TEXT_WIDTH)
        self.positional_embedding = nn.Parameter(torch.empty(context, TEXT_WIDTH))
        self.resblocks = nn.ModuleList(_Block() for _ in range(_DEPTH))
        self.ln_final = nn.LayerNorm(TEXT_WIDTH, _EPS)
        self.lang_proj = nn.Parameter(torch.empty(TEXT_WIDTH, TEXT_WIDTH))

    def forward(self, *tree: Tensor) -> tuple[Tensor]:
        """From the `PrefixTree` of one label's prompts to its embedding, of unit length."""
        ids, positions, paths, places, ends = tree
        tokens = self.token_embedding(ids) + self.positional_embedding.index_select(0, positions)
        for block in self.resblocks:
            tokens = block(tokens, paths, places)
        prompts = unit_length(self.ln_final(tokens.index_select(0, ends)) @ self.lang_proj)
        return (unit_length(prompts.mean(dim=0)),)
