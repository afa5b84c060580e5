"""The network in three stages. They trace once for any image size and prompt."""

import torch
from torch import Tensor, nn

from zoo.anchors import STRIDES
from zoo.nn import Normalize, example_features, example_pixels, example_tokens
from zoo.nn.swin import pad_to_multiple
from zoo.plugin import Checkpoint, Stage
from zoo_glip import weights
from zoo_glip.network import TEXT_WIDTH, WIDTH, Network

_BGR_MEAN = (103.53, 116.28, 123.675)
_BGR_STD = (57.375, 57.12, 58.395)
_PADDED_TO = 32


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    network = weights.load(checkpoint)
    for part in (network.bert, network.exchanges):
        _spare_weight_copies(part)
    images, texts, matches = [], [], []
    for height, width, tokens, phrases in ((140, 270, 6, 2), (280, 150, 9, 3)):
        images.append([example_pixels(height, width)])
        texts.append([example_tokens(1, tokens, network.bert.config.vocab_size)])
        levels = [example_features(1, WIDTH, -(-height // step), -(-width // step)) for step in STRIDES]
        matches.append([*levels, example_features(1, tokens, TEXT_WIDTH), torch.eye(tokens, phrases)])
    return {
        "image": Stage(ImageStage(network), images),
        "text": Stage(TextStage(network), texts, float32=True),
        "match": Stage(MatchStage(network), matches),
    }


def _spare_weight_copies(part: nn.Module) -> None:
    for parent in list(part.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, _WeightFirst(child))


class _WeightFirst(nn.Module):
    """A linear layer that OpenVINO runs on the mapped file.

    It keeps a repacked copy of any weight that is a product's second factor. For the text layers that is
    0.7 GB, and a prompt has too few tokens to gain by it.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        product = self.weight @ tokens.flatten(0, 1).T
        return product.T.reshape(tokens.shape[0], tokens.shape[1], -1) + self.bias


class ImageStage(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.normalize = Normalize(_BGR_MEAN, _BGR_STD)
        self.swin, self.pyramid = network.swin, network.pyramid
        # Without fusion the dynamic blocks need no text either, which makes further queries almost free.
        self.blocks = nn.ModuleList() if network.exchanges else network.blocks

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """From BGR bytes to one map (batch, width, rows, columns) for each level, finest first."""
        levels = self.pyramid(self.swin(pad_to_multiple(self.normalize(pixels), _PADDED_TO)))
        for block in self.blocks:
            levels = block(levels)
        return tuple(levels)


class TextStage(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.embeddings, self.encoder = network.bert.embeddings, network.bert.encoder

    def forward(self, ids: Tensor) -> tuple[Tensor]:
        return (self.encoder(self.embeddings(ids, torch.zeros_like(ids)))[0],)


class MatchStage(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.exchanges, self.head = network.exchanges, network.head
        self.blocks = network.blocks if network.exchanges else nn.ModuleList()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From the levels, the tokens and their shares to deltas, centerness and phrase probabilities."""
        *levels, text, shares = inputs
        text = text.expand(levels[0].shape[0], -1, -1)
        for exchange, block in zip(self.exchanges, self.blocks, strict=True):
            levels, text = exchange(levels, text)
            levels = block(levels)
        deltas, centerness, logits = self.head(levels, text)
        with torch.autocast(text.device.type, enabled=False):
            return deltas, centerness.sigmoid(), (logits.sigmoid() @ shares).clamp(max=1)
