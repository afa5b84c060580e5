"""A block of the dynamic head (Dai et al., 2021): attention over space, over scales and over channels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo_glip.deformable import TAPS, DeformableConvolution

_GROUPS = 16


class DynamicBlock(nn.Module):
    """Each level becomes a mix of itself and its neighbours, all sampled at the offsets that it predicts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offset = nn.Conv2d(width, 3 * TAPS, 3, padding=1)
        self.coarser, self.same, self.finer = _Branch(width), _Branch(width), _Branch(width, stride=2)
        self.gate = nn.Conv2d(width, 1, 1)
        self.activation = DynamicRelu(width)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """Maps of (batch, width, rows, columns), finest first."""
        outputs = []
        for number, level in enumerate(levels):
            predicted = self.offset(level)
            offsets, masks = predicted[:, : 2 * TAPS], predicted[:, 2 * TAPS :].sigmoid()
            branches = [self.same(level, offsets, masks)]
            if number > 0:
                branches.append(self.finer(levels[number - 1], offsets, masks))
            if number < len(levels) - 1:
                coarser = levels[number + 1]
                small = self.coarser(coarser, misread(offsets, coarser), misread(masks, coarser))
                branches.append(
                    functional.interpolate(small, level.shape[2:], mode="bilinear", align_corners=True)
                )
            gated = [branch * (self._weight(branch) / len(branches)) for branch in branches]
            outputs.append(self.activation(sum(gated[1:], gated[0])))
        return outputs

    def _weight(self, branch: Tensor) -> Tensor:
        return functional.hardsigmoid(self.gate(branch.mean((2, 3), keepdim=True)).relu())


def misread(values: Tensor, coarser: Tensor) -> Tensor:
    """A level's offsets or masks as the authors' kernel reads them for the smaller map of the next level.

    It checks no shape, and takes the first numbers in each image's memory. That scrambles channels and
    positions, but the weights were trained so: resizing or cropping gives other detections.
    """
    batch, channels = values.shape[:2]
    rows, columns = coarser.shape[2:]
    return values.flatten(1)[:, : channels * rows * columns].reshape(batch, channels, rows, columns)


class DynamicRelu(nn.Module):
    """The greater of two lines, whose slopes and intercepts for each channel depend on the whole map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc = nn.Sequential(nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, 4 * width))

    def forward(self, level: Tensor) -> Tensor:
        changes = functional.hardsigmoid(self.fc(level.mean((2, 3)))) - 0.5
        p, q, r, s = changes[:, :, None, None].chunk(4, dim=1)
        return torch.maximum(level * (1 + 2 * p) + q, level * (2 * r) + s)


class _Branch(nn.Module):
    def __init__(self, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv, self.norm = DeformableConvolution(width, stride), nn.GroupNorm(_GROUPS, width)

    def forward(self, level: Tensor, offsets: Tensor, masks: Tensor) -> Tensor:
        return self.norm(self.conv(level, offsets, masks))
