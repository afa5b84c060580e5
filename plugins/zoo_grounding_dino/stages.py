"""Transformers' Grounding DINO network in three stages. They trace once for any image size and caption."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import GroundingDinoForObjectDetection, MMGroundingDinoForObjectDetection

from zoo import WeightsError
from zoo.nn import (
    Normalize,
    anchor_logits,
    box_codes,
    cell_centres,
    cell_codes,
    example_features,
    example_pixels,
    example_tokens,
    flatten_maps,
    load_network,
    refine,
    sine_code,
    take_rows,
)
from zoo.plugin import Checkpoint, Processing, Stage
from zoo_grounding_dino.layers import DecoderLayer, EncoderLayer

_PATCH = 4


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    mm = checkpoint.config["model_type"] == "mm-grounding-dino"
    network = load_network(
        MMGroundingDinoForObjectDetection if mm else GroundingDinoForObjectDetection, checkpoint
    )
    config = network.config
    if not config.two_stage or config.position_embedding_type != "sine":
        raise WeightsError(f"{checkpoint.entry.name} is not a two-stage Grounding DINO with sine positions.")
    texts, matches = [], []
    for length, height, width in ((6, 28, 37), (9, 33, 26)):
        groups = torch.arange(length)[None] // 3
        positions = torch.arange(length)[None] % 3
        texts.append([example_tokens(1, length, config.text_config.vocab_size), positions, groups])
        maps = [
            example_features(1, config.d_model, -(-height // 2**level), -(-width // 2**level))
            for level in range(config.num_feature_levels)
        ]
        shares = functional.one_hot(groups[0]) / 3
        matches.append([*maps, example_features(1, length, config.d_model), positions, groups, shares])
    return {
        # A trace records only the branches taken. At the first size, every level of Swin needs padding.
        "image": Stage(
            ImageStage(network.model, Processing.of(checkpoint)),
            [[example_pixels(129, 257)], [example_pixels(224, 182)]],
        ),
        "text": Stage(TextStage(network.model), texts, float32=True),
        "match": Stage(MatchStage(network), matches),
    }


def _within_groups(groups: Tensor) -> Tensor:
    return groups[:, None, :, None] == groups[:, None, None, :]


class ImageStage(nn.Module):
    def __init__(self, model: Any, processing: Processing) -> None:
        super().__init__()
        self.normalize = Normalize(processing.mean, processing.std)
        self.backbone, self.projections = model.backbone.conv_encoder.model, model.input_proj_vision

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """One map (batch, width, rows, columns) for each level, finest first."""
        height, width = pixels.shape[1:3]
        right, below = (_PATCH - width % _PATCH) % _PATCH, (_PATCH - height % _PATCH) % _PATCH
        features = self.backbone(functional.pad(self.normalize(pixels), (0, right, 0, below))).feature_maps
        maps = [project(level) for project, level in zip(self.projections, features, strict=False)]
        coarsest = features[-1]
        for project in self.projections[len(features) :]:
            coarsest = project(coarsest)
            maps.append(coarsest)
        return tuple(maps)


class TextStage(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.backbone, self.projection = model.text_backbone, model.text_projection

    def forward(self, ids: Tensor, positions: Tensor, groups: Tensor) -> tuple[Tensor]:
        barred = (~_within_groups(groups)).float() * torch.finfo(torch.float32).min
        return (self.projection(self.backbone(ids, barred, torch.zeros_like(ids), positions)[0]),)


class MatchStage(nn.Module):
    """The feature enhancer, language-guided query selection and the decoder."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        model, config = network.model, network.config
        self.width, self.count = config.d_model, config.num_queries
        self.temperature = config.positional_embedding_temperature
        self.level_codes, self.initial_queries = model.level_embed, model.query_position_embeddings
        self.encoder = nn.ModuleList(EncoderLayer(layer) for layer in model.encoder.layers)
        self.proposal_features = nn.Sequential(model.enc_output, model.enc_output_norm)
        self.proposal_boxes = model.encoder_output_bbox_embed
        self.decoder = nn.ModuleList(DecoderLayer(layer) for layer in model.decoder.layers)
        self.box_positions, self.box_heads = model.decoder.reference_points_head, model.decoder.bbox_embed
        self.norm, self.final_box_head = model.decoder.layer_norm, network.bbox_embed[-1]
        # MM-Grounding-DINO scales and shifts its logits.
        bias = getattr(network.class_embed[-1], "bias", None)
        self.logit_scale: float = 1 if bias is None else self.width**-0.5
        self.logit_bias: float = 0 if bias is None else bias.item()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """From the image's maps, then the caption's tokens, positions, groups and shares."""
        *maps, text, positions, groups, shares = inputs
        shapes = [(level.shape[2], level.shape[3]) for level in maps]
        image = flatten_maps(maps)
        text = text.expand(image.shape[0], -1, -1)
        image_codes = self._cell_codes(shapes, image.device)
        text_codes = sine_code(positions[..., None].float(), self.width)
        centres, allowed = cell_centres(shapes, image.device)[None], _within_groups(groups)
        for layer in self.encoder:
            image, text = layer(image, image_codes, centres, shapes, text, text_codes, allowed)

        anchors, inside = anchor_logits(shapes, image.device)
        cells = self.proposal_features(image * inside.float())
        chosen = (cells @ text.transpose(1, 2)).amax(dim=-1).topk(self.count, dim=1).indices
        boxes = torch.sigmoid(
            self.proposal_boxes(take_rows(cells, chosen)).float() + take_rows(anchors, chosen)
        )

        queries = self.initial_queries.weight.expand(image.shape[0], -1, -1)
        for depth, layer in enumerate(self.decoder):
            if depth:
                boxes = refine(boxes, self.box_heads[depth - 1](queries))
            codes = self.box_positions(box_codes(boxes, self.width))
            queries = layer(queries, codes, boxes, image, shapes, text)
        queries = self.norm(queries)
        logits = (queries @ text.transpose(1, 2)).float() * self.logit_scale + self.logit_bias
        # Not a matrix product, which half precision would round so far that scores tie.
        scores = (logits.sigmoid()[..., None] * shares).sum(dim=2)
        return refine(boxes, self.final_box_head(queries)), scores.clamp(max=1)

    def _cell_codes(self, shapes: list[tuple[int, int]], device: torch.device) -> Tensor:
        codes = [
            cell_codes(height, width, self.width, device, self.temperature) + self.level_codes[level]
            for level, (height, width) in enumerate(shapes)
        ]
        return torch.cat(codes)[None]
