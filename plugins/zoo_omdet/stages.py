"""Transformers' OmDet-Turbo network in three stages."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import OmDetTurboForObjectDetection

from zoo.nn import (
    Attention,
    DeformableAttention,
    Normalize,
    PhraseTower,
    anchor_logits,
    example_features,
    example_pixels,
    example_tree,
    flatten_maps,
    load_network,
    refine,
    take_rows,
    unit_length,
)
from zoo.plugin import Checkpoint, Processing, Stage

_STRIDES = (8, 16, 32)
_TEMPERATURE = 0.07


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    network = load_network(OmDetTurboForObjectDetection, checkpoint)
    config, processing = network.config, Processing.of(checkpoint)
    height, width = processing.size["height"], processing.size["width"]
    shapes = [(height // stride, width // stride) for stride in _STRIDES]
    memory = example_features(1, sum(rows * columns for rows, columns in shapes), config.decoder_hidden_dim)
    text_width = config.class_embed_dim
    return {
        "image": Stage(ImageStage(network, processing), [[example_pixels(height, width)]]),
        "text": Stage(
            TextStage(network.language_backbone),
            [example_tree(n, config.text_config.vocab_size) for n in (2, 5)],
            float32=True,
        ),
        "match": Stage(
            MatchStage(network.decoder, shapes),
            [
                [memory, example_features(n, text_width), example_features(1, 3 * n, text_width)]
                for n in (2, 5)
            ],
        ),
    }


class ImageStage(nn.Module):
    def __init__(self, network: Any, processing: Processing) -> None:
        super().__init__()
        self.normalize = Normalize(processing.mean, processing.std)
        self.backbone, self.encoder = network.vision_backbone, network.encoder
        self.projections = network.decoder.channel_projection_layers

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        maps = self.encoder(self.backbone(self.normalize(pixels)), return_dict=True).extracted_states
        return (
            flatten_maps([project(level) for project, level in zip(self.projections, maps, strict=True)]),
        )


class TextStage(nn.Module):
    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.tower, self.projection = PhraseTower(backbone.model), backbone.text_projection

    def forward(self, *tree: Tensor) -> tuple[Tensor, Tensor]:
        """One vector for each text, as labels use, and all the tokens, as the one task sentence uses."""
        end_marks, tokens = self.tower(*tree)
        return end_marks @ self.projection, tokens[None]


class MatchStage(nn.Module):
    """The decoder, without the heads that only training reads."""

    def __init__(self, decoder: Any, shapes: list[tuple[int, int]]) -> None:
        super().__init__()
        self.decoder, self.shapes = decoder, shapes
        self.layers = nn.ModuleList(DecoderLayer(layer) for layer in decoder.layers)
        anchors, inside = anchor_logits(shapes, torch.device("cpu"))
        self.anchors, self.inside = nn.Buffer(anchors), nn.Buffer(inside.float())

    def forward(self, memory: Tensor, labels: Tensor, task: Tensor) -> tuple[Tensor, Tensor]:
        """From (batch, cells, width), (labels, text width) and (1, tokens, text width)."""
        decoder = self.decoder
        cells = decoder.encoder_vision_features(memory * self.inside)
        promise = self._logits(cells, decoder.encoder_class_head(labels)).amax(dim=-1)
        chosen = promise.topk(decoder.num_queries, dim=1).indices
        queries = take_rows(cells, chosen)
        boxes = torch.sigmoid(decoder.encoder_bbox_head(queries).float() + take_rows(self.anchors, chosen))
        if decoder.learn_initial_query:
            queries = decoder.tgt_embed.weight.expand_as(queries)
        task = decoder.task_project(decoder.task_encoder(task)).expand(memory.shape[0], -1, -1)
        for layer, box_head in zip(self.layers, decoder.decoder_bbox_head, strict=True):
            queries, task = layer(
                queries, task, decoder.query_position_head(boxes), boxes, memory, self.shapes
            )
            boxes = refine(boxes, box_head(queries))
        return boxes, self._logits(queries, decoder.decoder_class_head[-1](labels)).sigmoid()

    def _logits(self, regions: Tensor, labels: Tensor) -> Tensor:
        if self.decoder.class_distance_type == "dot":
            return (regions @ labels.T).float()
        return (unit_length(regions) @ unit_length(labels).T).float() / _TEMPERATURE


class DecoderLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.attention, self.sampling = Attention(layer.self_attn), DeformableAttention(layer.cross_attn)
        self.feed_forward = nn.Sequential(layer.linear1, layer.act, layer.linear2)
        self.norms = nn.ModuleList([layer.norm1, layer.norm2, layer.norm3])

    def forward(
        self,
        queries: Tensor,
        task: Tensor,
        positions: Tensor,
        boxes: Tensor,
        memory: Tensor,
        shapes: list[tuple[int, int]],
    ) -> tuple[Tensor, Tensor]:
        count = queries.shape[1]
        both = torch.cat([queries, task], dim=1)
        placed = torch.cat([queries + positions, task], dim=1)
        both = self.norms[0](both + self.attention(placed, placed, both))
        queries, task = both[:, :count], both[:, count:]
        queries = self.norms[1](queries + self.sampling(queries + positions, memory, shapes, boxes))
        return self.norms[2](queries + self.feed_forward(queries)), task
