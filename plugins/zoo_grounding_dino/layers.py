"""The encoder and decoder layers, over transformers' weights. Nothing is padded, so nothing is masked."""

from typing import Any

from torch import Tensor, nn

from zoo.nn import Attention, DeformableAttention, Fusion, FusionSide, Shapes


def _fusion(layer: Any) -> Fusion:
    image, text = (
        FusionSide(
            norm=getattr(layer, f"layer_norm_{side}"),
            keys=getattr(layer.attn, f"{side}_proj"),
            values=getattr(layer.attn, f"values_{side}_proj"),
            output=getattr(layer.attn, f"out_{side}_proj"),
            gain=getattr(layer, f"{side}_param"),
        )
        for side in ("vision", "text")
    )
    return Fusion(image, text, layer.attn.num_heads)


class EncoderLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.fusion = _fusion(layer.fusion_layer)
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
