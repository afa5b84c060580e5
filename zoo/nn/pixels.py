"""The first step of an image stage."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


class Normalize(nn.Module):
    """(batch, height, width, 3) from 0 to 255, to normalised (batch, 3, height, width).

    Inside the stage, so that a GPU is sent bytes and not floats.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std


def example_pixels(height: int, width: int) -> Tensor:
    seeded = torch.Generator().manual_seed(0)
    return torch.randint(256, (1, height, width, 3), dtype=torch.uint8, generator=seeded)
