"""The bidirectional attention between image and text of GLIP and Grounding DINO."""

import torch
from torch import Tensor, nn


class FusionSide(nn.Module):
    """The weights that belong to the image, or to the text."""

    def __init__(
        self, *, norm: nn.LayerNorm, keys: nn.Linear, values: nn.Linear, output: nn.Linear, gain: nn.Parameter
    ) -> None:
        """`keys` and `values` project this side for the other. `output` and `gain` make its own update."""
        super().__init__()
        self.norm, self.keys, self.values, self.output, self.gain = norm, keys, values, output, gain


class Fusion(nn.Module):
    """Attention from image to text and from text to image, through one score matrix.

    Nothing non-linear lies between the image's projections and the attention, so they are applied on the
    side of the few text tokens, not to some 20,000 cells. The result is the same.
    """

    def __init__(self, image: FusionSide, text: FusionSide, heads: int, *, pieces: int = 1) -> None:
        """The heads run in `pieces` equal groups: more are a little slower, but need less memory."""
        super().__init__()
        self.image, self.text, self.pieces = image, text, pieces
        self.heads, self.head_width = heads, text.keys.out_features // heads

    def forward(self, image: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, cells, width) and unpadded (batch, tokens, width). Updates add to the normalised inputs."""
        heads, head_width = self.heads, self.head_width
        image, text = self.image.norm(image), self.text.norm(text)
        batch, tokens = text.shape[:2]

        def by_head(projected: Tensor) -> Tensor:
            return projected.view(batch, tokens, heads, head_width).transpose(1, 2)

        def weights(linear: nn.Linear) -> Tensor:
            return linear.weight.view(heads, head_width, -1)

        keys = by_head(self.text.keys(text)) * head_width**-0.5
        probes = keys @ weights(self.image.keys)  # (batch, heads, tokens, width)
        biases = keys @ self.image.keys.bias.view(heads, head_width, 1)
        to_image = self.image.output
        messages = by_head(self.text.values(text)) @ to_image.weight.T.reshape(heads, head_width, -1)

        image_change, pooled = to_image.bias, []
        groups = [part.chunk(self.pieces, dim=1) for part in (probes, biases, messages)]
        for group in zip(*groups, strict=True):
            probe, bias, message = (part.flatten(1, 2) for part in group)
            scores = probe @ image.transpose(1, 2) + bias  # (batch, heads * tokens, cells)
            over_tokens = scores.view(batch, heads // self.pieces, tokens, -1).softmax(dim=2).flatten(1, 2)
            image_change = over_tokens.transpose(1, 2) @ message + image_change
            pooled.append(scores.softmax(dim=2) @ image)

        values = self.image.values
        gathered = torch.cat(pooled, dim=1).view(batch, heads, tokens, -1) @ weights(values).transpose(1, 2)
        text_change = self.text.output(gathered.transpose(1, 2).flatten(2) + values.bias)
        return image + self.image.gain * image_change, text + self.text.gain * text_change
