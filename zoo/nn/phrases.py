"""Causal text encoders on a `PrefixTree`, whose tokens are (nodes, width)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.nn.tensors import example_tokens
from zoo.text import PrefixTree


def attend_along_paths(projected: list[Tensor], heads: int, paths: Tensor, places: Tensor) -> Tensor:
    """From the nodes' queries, keys and values. Only here are the phrases spelt out again."""
    width = projected[0].shape[1]
    queries, keys, values = (
        functional.embedding(paths, nodes).view(paths.shape[0], -1, heads, width // heads).transpose(1, 2)
        for nodes in projected
    )
    mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
    return mixed.transpose(1, 2).reshape(-1, width).index_select(0, places)


class PhraseTower(nn.Module):
    """A text tower of transformers that has CLIP's layout."""

    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.tower, self.heads = tower, tower.config.num_attention_heads

    def forward(self, *tree: Tensor) -> tuple[Tensor, Tensor]:
        """Each phrase's last token, and all the nodes."""
        ids, positions, paths, places, ends = tree
        nodes = self.tower.embeddings.token_embedding(ids) + self.tower.embeddings.position_embedding(
            positions
        )
        for layer in self.tower.encoder.layers:
            attention, normed = layer.self_attn, layer.layer_norm1(nodes)
            projected = [attention.q_proj(normed), attention.k_proj(normed), attention.v_proj(normed)]
            nodes = nodes + attention.out_proj(attend_along_paths(projected, self.heads, paths, places))
            nodes = nodes + layer.mlp(layer.layer_norm2(nodes))
        nodes = self.tower.final_layer_norm(nodes)
        return nodes.index_select(0, ends), nodes


def example_tree(phrases: int, vocabulary: int) -> list[Tensor]:
    tokens = example_tokens(phrases, phrases + 3, vocabulary).tolist()
    return [torch.from_numpy(part) for part in PrefixTree.of(tokens)]
