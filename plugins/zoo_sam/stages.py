"""Transformers' SAM 2 network in three stages, without its memory for video."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn

from zoo.nn import Normalize, example_features, example_pixels, load_network
from zoo.plugin import Checkpoint, Processing, Stage


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    video = checkpoint.config["model_type"] == "sam2_video"
    network = load_network(transformers.Sam2VideoModel if video else transformers.Sam2Model, checkpoint)
    processing, prompt = Processing.of(checkpoint), PromptStage(network)
    side, vision = processing.resolution, network.config.vision_config
    features = [
        example_features(1, vision.fpn_hidden_size // share, *cells)
        for share, cells in zip((8, 4, 1), vision.backbone_feature_sizes, strict=True)
    ]
    box = torch.tensor([[0.1, 0.2, 0.6, 0.9]]) * side
    with torch.no_grad():
        return {
            "image": Stage(ImageStage(network, processing), [[example_pixels(side, side)]]),
            "prompt": Stage(prompt, [[box]], float32=True),
            "masks": Stage(MaskStage(network), [[*features, *prompt(box)]]),
        }


class ImageStage(nn.Module):
    def __init__(self, network: Any, processing: Processing) -> None:
        super().__init__()
        self.normalize = Normalize(processing.mean, processing.std)
        self.encoder = network.vision_encoder
        self.narrow_fine, self.narrow_middle = network.mask_decoder.conv_s0, network.mask_decoder.conv_s1
        self.no_memory = nn.Buffer(network.no_memory_embedding.detach().view(1, -1, 1, 1))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps at strides 4, 8 and 16."""
        fine, middle, coarse = self.encoder(self.normalize(pixels)).fpn_hidden_states
        return self.narrow_fine(fine), self.narrow_middle(middle), coarse + self.no_memory


class PromptStage(nn.Module):
    """A stage of its own, because half precision would move the corners."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        encoder = network.prompt_encoder
        self.position, self.side = encoder.shared_embedding, encoder.input_image_size
        self.corner_marks = nn.Buffer(encoder.point_embed.weight[2:4].detach())
        self.padding = nn.Buffer(encoder.not_a_point_embed.weight.detach())

    def forward(self, boxes: Tensor) -> tuple[Tensor]:
        """From (N, 4) in the network's pixels to three tokens each: both corners, then a padding point."""
        corners = self.position((boxes.view(-1, 2, 2) + 0.5) / self.side) + self.corner_marks
        return (torch.cat([corners, self.padding.expand(boxes.shape[0], 1, -1)], dim=1),)


class MaskStage(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.decoder = network.mask_decoder
        self.positions = nn.Buffer(network.get_image_wide_positional_embeddings())
        self.no_mask = nn.Buffer(network.prompt_encoder.no_mask_embed.weight.detach().view(1, -1, 1, 1))

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor, prompts: Tensor) -> tuple[Tensor]:
        """One image's maps and N prompts, to (N, h, w) logits."""
        logits, *_ = self.decoder(
            image_embeddings=coarse,
            image_positional_embeddings=self.positions,
            sparse_prompt_embeddings=prompts[None],
            dense_prompt_embeddings=self.no_mask,
            multimask_output=False,
            high_resolution_features=[fine, middle],
        )
        return (logits[0, :, 0].float(),)
