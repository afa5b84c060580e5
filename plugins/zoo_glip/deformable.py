"""The modulated deformable convolution (Zhu et al., 2019), where most of GLIP's time goes."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import deform_conv2d

TAPS = 9


class DeformableConvolution(nn.Conv2d):
    """3 x 3, padded by one cell."""

    def __init__(self, width: int, stride: int = 1) -> None:
        super().__init__(width, width, 3, stride, padding=1)

    def forward(self, level: Tensor, offsets: Tensor, masks: Tensor) -> Tensor:  # type: ignore[override]
        """For each output cell, `offsets` has (dy, dx) of each tap as 18 channels, and `masks` has 9."""
        stride = self.stride[0]
        # Torchvision's operator suits a GPU, and traces to OpenVINO's own. But its CPU kernel is slow.
        if level.device.type != "cpu" or torch.jit.is_tracing():
            return deform_conv2d(level, offsets, self.weight, self.bias, (stride, stride), (1, 1), mask=masks)
        taps = _sample(level, offsets.float(), masks.float(), stride)
        return functional.conv2d(taps, self.weight.flatten(2)[:, :, None], self.bias, stride=(1, TAPS))


def _sample(level: Tensor, offsets: Tensor, masks: Tensor, stride: int) -> Tensor:
    """(batch, channels, rows, columns * 9): what each tap reads, as a weighted sum of four whole cells."""
    batch, channels, height, width = level.shape
    rows, columns = masks.shape[2:]
    down, across = offsets.permute(0, 2, 3, 1).unflatten(3, (TAPS, 2)).unbind(4)
    taps = torch.arange(TAPS)
    y, y_shares = _neighbours(stride * torch.arange(rows)[:, None, None] + taps // 3 - 1, down, height)
    x, x_shares = _neighbours(stride * torch.arange(columns)[:, None] + taps % 3 - 1, across, width)
    y = y + height * torch.arange(batch).view(-1, 1, 1, 1)
    cells = (y * width)[:, None] + x
    shares = (y_shares * masks.permute(0, 2, 3, 1))[:, None] * x_shares
    sampled = functional.embedding_bag(
        cells.view(4, -1).T,
        level.permute(0, 2, 3, 1).reshape(-1, channels).float().contiguous(),
        per_sample_weights=shares.reshape(4, -1).T,
        mode="sum",
    )
    return sampled.view(batch, rows, columns * TAPS, channels).permute(0, 3, 1, 2)


def _neighbours(start: Tensor, offsets: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The two cells around each position on one axis and their shares, stacked. Outside cells have none."""
    whole = offsets.floor()
    before, fraction = start + whole.long(), offsets - whole
    cells = torch.stack([before, before + 1])
    inside = cells.clamp(0, length - 1)
    return inside.contiguous(), torch.stack([1 - fraction, fraction]) * (inside == cells)
