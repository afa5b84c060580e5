"""The encoder and decoder layers, over transformers' weights. Nothing is padded, so nothing is masked."""

from typing import Any

from torch import Tensor, nn

from zoo.nn import Attention, DeformableAttention

Shapes = list[tuple[int, int]]


class Fusion(nn.Module):
    """Attention from image to text and from text to image, through one score matrix.

    Nothing non-linear lies between the image's projections and the attention, so they are applied on the
    side of the few text tokens, not to some 18,000 cells. The result is the same.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, image: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        layer, attention = self.layer, self.layer.attn
        heads, head_width = attention.num_heads, attention.head_dim
        image, text = layer.layer_norm_vision(image), layer.layer_norm_text(text)
        batch, tokens = text.shape[:2]

        def by_head(projected: Tensor) -> Tensor:
            return projected.view(batch, tokens, heads, head_width).transpose(1, 2)

        def weights(linear: nn.Linear) -> Tensor:
            return linear.weight.view(heads, head_width, -1)

        keys = by_head(attention.text_proj(text)) * attention.scale
        probes = (keys @ weights(attention.vision_proj)).flatten(1, 2)  # (batch, heads * tokens, width)
        bias = (keys @ attention.vision_proj.bias.view(heads, head_width, 1)).flatten(1, 2)
        scores = probes @ image.transpose(1, 2) + bias  # (batch, heads * tokens, cells)

        to_image = attention.out_vision_proj
        messages = by_head(attention.values_text_proj(text)) @ to_image.weight.T.reshape(
            heads, head_width, -1
        )
        over_tokens = scores.view(batch, heads, tokens, -1).softmax(dim=2).flatten(1, 2)
        image_change = over_tokens.transpose(1, 2) @ messages.flatten(1, 2) + to_image.bias

        values = attention.values_vision_proj
        pooled = (scores.softmax(dim=2) @ image).view(batch, heads, tokens, -1)
        gathered = (pooled @ weights(values).transpose(1, 2)).transpose(1, 2).flatten(2) + values.bias
        text_change = attention.out_text_proj(gathered)
        return image + layer.vision_param * image_change, text + layer.text_param * text_change


class EncoderLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.fusion = Fusion(layer.fusion_layer)
        self.text, self.image = layer.text_enhancer_layer, layer.deformable_layer
        self.text_attention = Attention(self.text.self_attn)
        self.image_attention = DeformableAttention(self.image.self_attn)

    def forward(
        self,
        image: Tensor,
        image_codes: Tensor,
        centres: Tensor,
        shapes: Shapes,
        text: Tensor,
        text_codes: Tensor,
        allowed: Tensor,
    ) -> tuple[Tensor, Tensor]:
        image, text = self.fusion(image, text)
        placed = text + text_codes
        text = self.text.layer_norm_before(text + self.text_attention(placed, placed, text, allowed))
        text = self.text.layer_norm_after(text + self.text.fc2(self.text.activation(self.text.fc1(text))))
        sampled = self.image_attention(image + image_codes, image, shapes, centres)
        return _feed_forward(self.image, self.image.self_attn_layer_norm(image + sampled)), text


class DecoderLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer
        self.self_attention, self.text_attention = (
            Attention(layer.self_attn),
            Attention(layer.encoder_attn_text),
        )
        self.image_attention = DeformableAttention(layer.encoder_attn)

    def forward(
        self, queries: Tensor, codes: Tensor, boxes: Tensor, image: Tensor, shapes: Shapes, text: Tensor
    ) -> Tensor:
        layer, placed = self.layer, queries + codes
        queries = layer.self_attn_layer_norm(queries + self.self_attention(placed, placed, queries))
        queries = layer.encoder_attn_text_layer_norm(
            queries + self.text_attention(queries + codes, text, text)
        )
        sampled = self.image_attention(queries + codes, image, shapes, boxes)
        return _feed_forward(layer, layer.encoder_attn_layer_norm(queries + sampled))


def _feed_forward(layer: Any, tokens: Tensor) -> Tensor:
    return layer.final_layer_norm(tokens + layer.fc2(layer.activation_fn(layer.fc1(tokens))))
