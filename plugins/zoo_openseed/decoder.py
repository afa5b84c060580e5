"""The queries: chosen by their likeness to the labels, and refined into boxes, scores and mask embeddings."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from zoo.nn import (
    DeformableAttention,
    PackedAttention,
    Shapes,
    anchor_logits,
    box_codes,
    refine,
    take_rows,
    unit_length,
)
from zoo_openseed.encoder import HEADS, HIDDEN, POINTS, STRIDES, WIDTH
from zoo_openseed.sizes import SELECTED
from zoo_openseed.text import TEXT_WIDTH

_DEPTH = 9
_LEFT_OUT = -1e4


class _Mlp(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, values: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            values = layer(values).relu_()
        return self.layers[-1](values)


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn = PackedAttention(WIDTH, HEADS)
        self.cross_attn = DeformableAttention.sized(WIDTH, HEADS, len(STRIDES), POINTS)
        self.linear1, self.linear2 = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(WIDTH) for _ in range(3))

    def forward(
        self, queries: Tensor, codes: Tensor, boxes: Tensor, visible: Tensor, memory: Tensor, shapes: Shapes
    ) -> Tensor:
        placed = queries + codes
        queries = self.norm2(queries + self.self_attn(placed, placed, queries, visible))
        queries = self.norm1(queries + self.cross_attn(queries + codes, memory, shapes, boxes))
        return self.norm3(queries + self.linear2(self.linear1(queries).relu_()))


class _BackgroundQueries(nn.Module):
    """Stuff has no one place for selection to find, so the decoupled variant learns queries for it."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.query_feat, self.query_embed = nn.Embedding(count, WIDTH), nn.Embedding(count, 4)

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.query_feat.weight, self.query_embed.weight.sigmoid()


class Decoder(nn.Module):
    """Boxes are (cx, cy, w, h) in fractions of the padded input."""

    def __init__(self, background_queries: int) -> None:
        super().__init__()
        self.enc_output, self.enc_output_norm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.background = _BackgroundQueries(background_queries) if background_queries else None
        self.lang_mapper = nn.Parameter(torch.empty(TEXT_WIDTH, WIDTH))
        self.ref_point_head = _Mlp(2 * WIDTH, WIDTH, WIDTH)
        self.layers = nn.ModuleList(_Layer() for _ in range(_DEPTH))
        self.decoder_norm = nn.LayerNorm(WIDTH)
        self.bbox_embed = _Mlp(WIDTH, WIDTH, WIDTH, 4)
        self.mask_embed = _Mlp(WIDTH, WIDTH, WIDTH, WIDTH)
        self.class_embed = nn.Parameter(torch.empty(WIDTH, TEXT_WIDTH))
        self.logit_scale = nn.Parameter(torch.empty(()))

    def forward(
        self, labels: Tensor, prompt_labels: Tensor, prompt_boxes: Tensor, *levels: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (batch, N, 4), scores (batch, N, labels) and mask embeddings (batch, N, width).

        The rows are the selected queries, any background ones, and one for each prompt, of which there may be
        none. A prompt is a label's embedding and a box. `levels` are those of `ImageEncoder`.
        """
        coarsest_first = levels[::-1]  # The anchors' sizes and the learnt offsets both count on this order.
        shapes = [(level.shape[1], level.shape[2]) for level in coarsest_first]
        memory = torch.cat([level.flatten(1, 2) for level in coarsest_first], dim=1)
        groups = [self.select(memory, shapes, labels)]
        if self.background is not None:
            groups.append(self.background())
        groups.append((prompt_labels @ self.lang_mapper, refine(prompt_boxes, prompt_boxes.new_zeros(1))))
        queries, boxes = (
            torch.cat([part.float().expand(memory.shape[0], -1, -1) for part in parts], dim=1)
            for parts in zip(*groups, strict=True)
        )
        count = queries.shape[1]
        is_prompt = torch.arange(count, device=memory.device) >= count - prompt_boxes.shape[0]
        visible = (is_prompt[:, None] | ~is_prompt)[None, None]
        for number, layer in enumerate(self.layers):
            if number:
                boxes = refine(boxes, self.bbox_embed(queries))
            codes = self.ref_point_head(box_codes(boxes, WIDTH))
            queries = layer(queries, codes, boxes, visible, memory, shapes)
        with torch.autocast(memory.device.type, enabled=False):
            normed = self.decoder_norm(queries.float())
            twice = self.decoder_norm(normed)  # The published heads were trained on this.
            scores = (self._likeness(twice, labels) * self.logit_scale.exp()).sigmoid()
            return refine(boxes, self.bbox_embed(normed)), scores, self.mask_embed(twice)

    def select(self, memory: Tensor, shapes: Shapes, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Language-guided selection: the content and boxes of the cells that are most like any label."""
        cells = self.enc_output_norm(self.enc_output(memory))
        anchors, inside = anchor_logits(shapes, memory.device)
        best = self._likeness(cells, labels).amax(dim=-1).masked_fill(~inside[..., 0], _LEFT_OUT)
        rows = best.topk(SELECTED, dim=1).indices
        queries = take_rows(cells, rows)
        return queries, (take_rows(anchors, rows) + self.bbox_embed(queries).float()).sigmoid()

    def _likeness(self, vectors: Tensor, labels: Tensor) -> Tensor:
        directions = unit_length(vectors @ self.class_embed)
        with torch.autocast(vectors.device.type, enabled=False):
            return directions @ labels.T
