"""The text encoder: CLIP's design, with weights and a context length of its own."""

import torch
from torch import Tensor, nn

from zoo.nn import PackedAttention, unit_length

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

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        normed = self.ln_1(tokens)
        tokens = tokens + self.attn(normed, normed, normed, visible)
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

    def forward(self, ids: Tensor, positions: Tensor, visible: Tensor, ends: Tensor) -> tuple[Tensor]:
        """From the `prefix_tree` of one label's prompts to its embedding, of unit length."""
        tokens = (self.token_embedding(ids) + self.positional_embedding.index_select(0, positions))[None]
        for block in self.resblocks:
            tokens = block(tokens, visible[None, None])
        prompts = unit_length(self.ln_final(tokens[0].index_select(0, ends)) @ self.lang_proj)
        return (unit_length(prompts.mean(dim=0)),)
