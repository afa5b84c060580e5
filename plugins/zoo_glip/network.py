"""GLIP's network: Swin with a feature pyramid, BERT, rounds of deep fusion, and a word-region classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import BertConfig, BertModel
from transformers.models.bert.modeling_bert import BertLayer

from zoo.anchors import STRIDES
from zoo.nn import FeaturePyramid, Fusion, FusionSide, flatten_maps, unit_length
from zoo.nn.swin import SWIN_LARGE, SWIN_TINY, Swin, SwinSize
from zoo_glip.dyhead import DynamicBlock

WIDTH = 256
TEXT_WIDTH = 768

_FUSION_WIDTH = 2048
_FUSION_HEADS = 8


@dataclass(frozen=True)
class Variant:
    swin: SwinSize
    rounds: int
    fused: bool


VARIANTS = {
    "tiny-a": Variant(SWIN_TINY, rounds=6, fused=False),
    "tiny": Variant(SWIN_TINY, rounds=6, fused=True),
    "large": Variant(SWIN_LARGE, rounds=8, fused=True),
}


class Network(nn.Module):
    """The parts, which the stages run. It may be built on the meta device."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.swin = Swin(variant.swin, outputs=(1, 2, 3))
        self.pyramid = FeaturePyramid(self.swin.widths, WIDTH)
        self.bert = BertModel(BertConfig(), add_pooling_layer=False)
        embeddings = self.bert.embeddings
        embeddings.position_ids = torch.arange(self.bert.config.max_position_embeddings, device="cpu")[None]
        embeddings.token_type_ids = torch.zeros_like(embeddings.position_ids)
        self.blocks = nn.ModuleList(DynamicBlock(WIDTH) for _ in range(variant.rounds))
        self.exchanges = nn.ModuleList(Exchange(self.bert.config) for _ in self.blocks if variant.fused)
        self.head = Head()


class Exchange(nn.Module):
    """What comes before the dynamic block in a round: fusion, then one more BERT layer."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.fusion = Fusion(_fusion_side(WIDTH), _fusion_side(TEXT_WIDTH), _FUSION_HEADS, pieces=4)
        self.text_layer = BertLayer(config)

    def forward(self, levels: Sequence[Tensor], text: Tensor) -> tuple[list[Tensor], Tensor]:
        cells, text = self.fusion(flatten_maps(levels), text)
        fused, start = [], 0
        for level in levels:
            batch, _, rows, columns = level.shape
            end = start + rows * columns
            fused.append(cells[:, start:end].reshape(batch, rows, columns, WIDTH).permute(0, 3, 1, 2))
            start = end
        return fused, self.text_layer(text)


def _fusion_side(width: int) -> FusionSide:
    return FusionSide(
        norm=nn.LayerNorm(width),
        keys=nn.Linear(width, _FUSION_WIDTH),
        values=nn.Linear(width, _FUSION_WIDTH),
        output=nn.Linear(_FUSION_WIDTH, width),
        gain=nn.Parameter(torch.empty(width)),
    )


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.deltas, self.centerness = nn.Conv2d(WIDTH, 4, 1), nn.Conv2d(WIDTH, 1, 1)
        self.scales = nn.ParameterList(torch.empty(1) for _ in STRIDES)
        self.text_projection = nn.Linear(TEXT_WIDTH, WIDTH)
        self.token_bias = nn.Parameter(torch.empty(TEXT_WIDTH))
        self.log_scale, self.bias = nn.Parameter(torch.empty(1)), nn.Parameter(torch.empty(1))

    def forward(self, levels: Sequence[Tensor], text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each cell, as (batch, cells, N): four box deltas, the centerness logit, a logit per token."""
        with torch.autocast(text.device.type, enabled=False):
            levels, text = [level.float() for level in levels], unit_length(text)
            deltas = [self.deltas(level) * scale for level, scale in zip(levels, self.scales, strict=True)]
            centerness = [self.centerness(level) for level in levels]
            words = self.text_projection(text / 2) / self.log_scale.exp()
            bias = (text * self.token_bias).sum(dim=2) + self.bias
            logits = flatten_maps(levels) @ words.transpose(1, 2) + bias[:, None]
        return flatten_maps(deltas), flatten_maps(centerness), logits
