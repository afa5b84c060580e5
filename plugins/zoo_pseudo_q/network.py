"""Pseudo-Q's network (section 3.4 of the paper) as three modules: image only, text only, and both.

Beside its features, each side gives `padding` (batch, tokens), which is 1 on padding and 0 elsewhere.
"""

import torch
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from zoo.nn import IMAGENET_MEAN, IMAGENET_STD, Encoder, Normalize, flatten_maps, sine_code
from zoo.nn.resnet import ResNet
from zoo_pseudo_q.cross import CrossModule
from zoo_pseudo_q.design import STRIDE, TOKENS, Design

WIDTH = 256
TEXT_WIDTH = 768
LEVELS = 6
VOCABULARY = 30_522
_HIDDEN_KEY = -10_000


class ImageEncoder(nn.Module):
    """DETR without its decoder."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        with torch.device("cpu"):  # No checkpoint holds these constants.
            self.normalize = Normalize(IMAGENET_MEAN, IMAGENET_STD)
        self.backbone = ResNet("resnet50")
        self.input_proj = nn.Conv2d(self.backbone.widths[-1], WIDTH, 1)
        self.encoder = Encoder(LEVELS, WIDTH, dropout=dropout)

    def forward(self, canvas: Tensor) -> tuple[Tensor, Tensor]:
        """From `Placement.canvas`, to each encoder layer's output (batch, levels, cells, width)."""
        filled = canvas[..., 3].float()
        maps = self.backbone(self.normalize(canvas[..., :3]) * filled[:, None])
        tokens, filled = flatten_maps([self.input_proj(maps[-1])]), filled[:, ::STRIDE, ::STRIDE]
        positions, padding = sine_positions(filled), 1 - filled.flatten(1)
        levels = []
        for layer in self.encoder.layers:
            levels.append(tokens := layer(tokens, positions, _allowed(padding)))
        return torch.stack(levels, dim=1), padding


class TextEncoder(nn.Module):
    def __init__(self, layers: int, dropout: float) -> None:
        super().__init__()
        config = BertConfig(
            num_hidden_layers=layers, hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout
        )
        bert = BertModel(config, add_pooling_layer=False)
        self.embeddings, self.encoder = bert.embeddings, bert.encoder
        self.embeddings._buffers.clear()  # Default positions and token types, which `forward` gives itself.

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, tokens) to (batch, tokens, 768)."""
        padding, places = (ids == 0).float(), torch.arange(TOKENS, device=ids.device)[None]
        tokens = self.embeddings(input_ids=ids, token_type_ids=torch.zeros_like(ids), position_ids=places)
        return self.encoder(tokens, attention_mask=padding[:, None, None] * _HIDDEN_KEY)[0], padding


class Matcher(nn.Module):
    """Cross-modality attention, then an encoder over a regression token, the text and the image."""

    def __init__(self, design: Design, dropout: float) -> None:
        super().__init__()
        self.cross_module = CrossModule(TEXT_WIDTH, WIDTH, LEVELS, dropout)
        self.text_proj, self.visu_proj = nn.Linear(TEXT_WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.reg_token = nn.Embedding(1, WIDTH)
        self.vl_pos_embed = nn.Embedding(1 + TOKENS + design.cells**2, WIDTH)
        self.encoder = Encoder(design.joint_layers, WIDTH, dropout=dropout)
        self.bbox_embed = nn.ModuleList(nn.Linear(WIDTH, size) for size in (WIDTH, WIDTH, 4))

    def forward(
        self, levels: Tensor, image_padding: Tensor, text: Tensor, text_padding: Tensor
    ) -> tuple[Tensor]:
        """Centre and size (batch, 4), in fractions of the canvas. One text may serve the whole batch."""
        batch = levels.shape[0]
        text, text_padding = text.expand(batch, -1, -1), text_padding.expand(batch, -1)
        text, image = self.cross_module(text, text_padding, levels, image_padding)
        first = self.reg_token.weight.expand(batch, -1, -1)
        tokens = torch.cat([first, self.text_proj(text), self.visu_proj(image)], dim=1)
        padding = torch.cat([torch.zeros_like(text_padding[:, :1]), text_padding, image_padding], dim=1)
        positions, allowed = self.vl_pos_embed.weight[None], _allowed(padding)
        *earlier, last = self.encoder.layers
        for layer in earlier:
            tokens = layer(tokens, positions, allowed)
        hidden = last(tokens, positions, allowed, wanted=1)[:, 0]
        with torch.autocast(hidden.device.type, enabled=False):
            inner, middle, outer = self.bbox_embed
            return (outer(middle(inner(hidden.float()).relu()).relu()).sigmoid(),)


class Network(nn.Module):
    def __init__(self, design: Design, dropout: float = 0) -> None:
        super().__init__()
        self.image = ImageEncoder(dropout)
        self.text = TextEncoder(design.text_layers, dropout)
        self.match = Matcher(design, dropout)


def sine_positions(filled: Tensor) -> Tensor:
    """(batch, cells, width) for (batch, rows, columns). Only the cells that are filled are counted."""
    shares = [filled.cumsum(axis) / (filled.sum(axis, keepdim=True) + 1e-6) for axis in (1, 2)]
    return sine_code(torch.stack(shares, dim=-1).flatten(1, 2), WIDTH // 2)


def _allowed(padding: Tensor) -> Tensor:
    return padding[:, None, None] < 0.5
