"""MDETR's network (section 2.2 of the paper) as three modules: image only, text only, and both."""

import torch
from torch import Tensor, nn
from transformers import RobertaConfig, RobertaModel

from zoo.nn import IMAGENET_MEAN, IMAGENET_STD, Encoder, Normalize, PackedAttention, cell_codes, flatten_maps
from zoo_mdetr.answers import ANSWER_COUNTS
from zoo_mdetr.backbones import make_backbone
from zoo_mdetr.segmentation import MaskFeatures

WIDTH = 256
VOCABULARY = 50_265
HEADS = 8
_HIDDEN = 2048
_DEPTH = 6
_QUERIES = 100
_TOKEN_CLASSES = 256
_FIRST_POSITION = 2  # RoBERTa counts on from its padding id.
# The head that reads each answer slot. This is not the order in which the type head names them.
_SLOTS = ("type", "obj", "rel", "attr", "cat", "global")


class ImageEncoder(nn.Module):
    def __init__(self, backbone: str, *, masks: bool) -> None:
        super().__init__()
        with torch.device("cpu"):  # No checkpoint holds these constants.
            self.normalize = Normalize(IMAGENET_MEAN, IMAGENET_STD)
        self.backbone, widths = make_backbone(backbone)
        self.input_proj = nn.Conv2d(widths[-1], WIDTH, 1)
        self.mask_features = MaskFeatures(WIDTH, HEADS, widths[:-1]) if masks else None

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The stride-32 map (batch, width, rows, columns), and then the maps that a mask head needs."""
        *finer, coarsest = self.backbone(self.normalize(pixels))
        image = self.input_proj(coarsest)
        return (image,) if self.mask_features is None else (image, *self.mask_features(image, finer))


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = RobertaConfig(
            vocab_size=VOCABULARY, max_position_embeddings=514, type_vocab_size=1, layer_norm_eps=1e-5
        )
        roberta = RobertaModel(config, add_pooling_layer=False)
        self.embeddings, self.encoder = roberta.embeddings, roberta.encoder
        for name, _ in list(self.embeddings.named_buffers()):
            delattr(self.embeddings, name)  # Default positions and token types, which `forward` gives itself.
        self.fc, self.layer_norm = nn.Linear(config.hidden_size, WIDTH), nn.LayerNorm(WIDTH, eps=1e-12)

    def forward(self, ids: Tensor) -> tuple[Tensor]:
        """(1, tokens) to (1, tokens, width). One caption is never padded, so nothing is masked."""
        positions = torch.arange(ids.shape[1], device=ids.device)[None] + _FIRST_POSITION
        tokens = self.embeddings(input_ids=ids, token_type_ids=torch.zeros_like(ids), position_ids=positions)
        return (self.layer_norm(self.fc(self.encoder(tokens)[0])),)


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.cross_attn = PackedAttention(WIDTH, HEADS), PackedAttention(WIDTH, HEADS)
        self.linear1, self.linear2 = nn.Linear(WIDTH, _HIDDEN), nn.Linear(_HIDDEN, WIDTH)
        self.norm1, self.norm3, self.norm4 = (nn.LayerNorm(WIDTH) for _ in range(3))

    def forward(self, state: Tensor, queries: Tensor, placed_memory: Tensor, memory: Tensor) -> Tensor:
        placed = state + queries
        state = self.norm1(state + self.self_attn(placed, placed, state))
        state = self.norm3(state + self.cross_attn(state + queries, placed_memory, memory))
        return self.norm4(state + self.linear2(self.linear1(state).relu_()))


class AnswerHeads(nn.Module):
    """Six more queries for the decoder: one tells the type of question, and one answers each type."""

    def __init__(self) -> None:
        super().__init__()
        self.slots = nn.Embedding(len(_SLOTS), WIDTH)
        counts = {"type": len(ANSWER_COUNTS), **ANSWER_COUNTS}
        self.heads = nn.ModuleDict(
            {f"{kind}_head": nn.Linear(WIDTH, count) for kind, count in counts.items()}
        )

    def forward(self, slots: Tensor) -> list[Tensor]:
        """The probabilities of the types, and then of each type's answers."""
        return [
            self.heads[f"{kind}_head"](slots[:, _SLOTS.index(kind)]).softmax(dim=-1)
            for kind in ("type", *ANSWER_COUNTS)
        ]


class Matcher(nn.Module):
    """The encoder over image and text together, the decoder, and the heads."""

    def __init__(self, *, masks: bool, questions: bool) -> None:
        super().__init__()
        self.encoder = Encoder(_DEPTH, WIDTH, HEADS, _HIDDEN)
        self.decoder = nn.ModuleList(DecoderLayer() for _ in range(_DEPTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.query_embed = nn.Embedding(_QUERIES, WIDTH)
        self.class_embed = nn.Linear(WIDTH, _TOKEN_CLASSES)
        self.bbox_embed = nn.ModuleList(nn.Linear(WIDTH, size) for size in (WIDTH, WIDTH, 4))
        self.answers = AnswerHeads() if questions else None
        self.for_masks = masks

    def forward(self, image: Tensor, text: Tensor) -> tuple[Tensor, ...]:
        """Boxes (batch, 100, 4) as centre and size, and what each points at (batch, 100, 256).

        That is a probability for each token position, and last for "no object". Then follow the answers'
        probabilities, and the decoded queries and encoded tokens for a mask head, where there are such heads.
        """
        batch, _, rows, columns = image.shape
        positions = torch.cat(
            [cell_codes(rows, columns, WIDTH, image.device)[None], torch.zeros_like(text)], 1
        )
        memory = self.encoder(torch.cat([flatten_maps([image]), text.expand(batch, -1, -1)], 1), positions)
        first, last = self._decode(memory, positions)
        with torch.autocast(image.device.type, enabled=False):
            objects = hidden = self.norm(last[:, :_QUERIES].float())
            for linear in self.bbox_embed[:-1]:
                hidden = linear(hidden).relu()
            outputs = [self.bbox_embed[-1](hidden).sigmoid(), self.class_embed(objects).softmax(dim=-1)]
            if self.answers is not None:  # The published heads were trained on the first layer's output.
                outputs += self.answers(self.norm(first[:, _QUERIES:].float()))
        return (*outputs, objects, memory) if self.for_masks else tuple(outputs)

    def _decode(self, memory: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs of the first layer and of the last."""
        queries = self.query_embed.weight
        if self.answers is not None:
            queries = torch.cat([queries, self.answers.slots.weight])
        queries = queries.expand(memory.shape[0], -1, -1)
        placed_memory, states = memory + positions, [torch.zeros_like(queries)]
        for layer in self.decoder:
            states.append(layer(states[-1], queries, placed_memory, memory))
        return states[1], states[-1]
