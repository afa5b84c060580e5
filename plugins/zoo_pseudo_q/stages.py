"""The network as stages. The canvas and the text have fixed sizes, so one example serves each."""

import torch

from zoo.nn import example_features, example_pixels, example_tokens
from zoo.nn.resnet import fold_norms
from zoo.plugin import Checkpoint, Stage
from zoo_pseudo_q import weights
from zoo_pseudo_q.design import STRIDE, TOKENS, Design
from zoo_pseudo_q.network import LEVELS, TEXT_WIDTH, VOCABULARY, WIDTH


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    design, network = Design.of(checkpoint.entry), weights.load(checkpoint)
    fold_norms(network.image.backbone)
    network.image.to(memory_format=torch.channels_last)

    filled = torch.ones(1, design.size, design.size, 1, dtype=torch.uint8)
    filled[:, :STRIDE] = 0
    canvas = torch.cat([example_pixels(design.size, design.size), filled], dim=-1)
    ids = example_tokens(1, TOKENS, VOCABULARY)
    ids[:, -4:] = 0
    image = [
        example_features(1, LEVELS, design.cells**2, WIDTH),
        1.0 - filled[:, ::STRIDE, ::STRIDE].flatten(1),
    ]
    text = [example_features(1, TOKENS, TEXT_WIDTH), (ids == 0).float()]
    return {
        "image": Stage(network.image, [[canvas]]),
        "text": Stage(network.text, [[ids]]),
        "match": Stage(network.match, [[*image, *text]]),
    }
