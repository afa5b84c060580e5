"""Transformers' OWL network in three stages. Nearly all the work is in the one that needs no text."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image
from torch import Tensor, nn

from zoo.nn import (
    Normalize,
    PhraseTower,
    example_features,
    example_pixels,
    example_tree,
    load_network,
    unit_length,
)
from zoo.plugin import Checkpoint, Processing, Stage

_EPS = 1e-6


def build(checkpoint: Checkpoint, prepare: Callable[[Image], np.ndarray]) -> dict[str, Stage]:
    second = checkpoint.config["model_type"] == "owlv2"
    network_class = transformers.Owlv2ForObjectDetection if second else transformers.OwlViTForObjectDetection
    network = load_network(network_class, checkpoint)
    towers = network.owlv2 if second else network.owlvit
    text, side = network.config.text_config, network.config.vision_config.image_size
    pixels = example_pixels(side, side)
    patches = len(network.box_bias)
    features = [example_features(1, patches, width) for width in (4, text.hidden_size, 1, 1)]
    return {
        "image": Stage(
            ImageStage(network, towers, Processing.of(checkpoint)),
            [[pixels.float() if second else pixels]],
            int8=prepare,
        ),
        "text": Stage(TextStage(towers), [example_tree(n, text.vocab_size) for n in (2, 5)], float32=True),
        "match": Stage(
            MatchStage(), [[*features, example_features(n, text.hidden_size)] for n in (2, 5)], float32=True
        ),
    }


class ImageStage(nn.Module):
    def __init__(self, network: Any, towers: Any, processing: Processing) -> None:
        super().__init__()
        self.normalize = Normalize(processing.mean, processing.std)
        self.tower, self.norm = towers.vision_model, network.layer_norm
        self.box_head, self.class_head = network.box_head, network.class_head
        self.box_bias = nn.Buffer(network.box_bias)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """For each patch: its box, its embedding, and the shift and scale of its logits."""
        tokens = self.tower.post_layernorm(self.tower(self.normalize(pixels))[0])
        patches = self.norm(tokens[:, 1:] * tokens[:, :1])
        boxes = torch.sigmoid(self.box_head(patches).float() + self.box_bias)
        head = self.class_head
        scale = head.elu(head.logit_scale(patches).float()) + 1
        return boxes, unit_length(head.dense0(patches), _EPS), head.logit_shift(patches).float(), scale


class TextStage(nn.Module):
    def __init__(self, towers: Any) -> None:
        super().__init__()
        self.tower, self.projection = PhraseTower(towers.text_model), towers.text_projection

    def forward(self, *tree: Tensor) -> tuple[Tensor]:
        return (unit_length(unit_length(self.projection(self.tower(*tree)[0])), _EPS),)


class MatchStage(nn.Module):
    def forward(
        self, boxes: Tensor, patches: Tensor, shift: Tensor, scale: Tensor, phrases: Tensor
    ) -> tuple[Tensor, Tensor]:
        return boxes.clone(), torch.sigmoid((patches @ phrases.T + shift) * scale)
