"""The feature pyramid network (Lin et al., 2017), with the two coarser levels of one-stage detectors."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class FeaturePyramid(nn.Module):
    """A backbone's maps, finest first, to as many of one width, and two coarser ones."""

    def __init__(
        self,
        input_widths: Sequence[int],
        width: int = 256,
        *,
        p6_from_lateral: bool = False,
        relu_before_p7: bool = True,
    ) -> None:
        super().__init__()
        self.p6_from_lateral, self.relu_before_p7 = p6_from_lateral, relu_before_p7
        self.lateral = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in input_widths)
        self.output = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in input_widths)
        self.p6 = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.p7 = nn.Conv2d(width, width, 3, stride=2, padding=1)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = [lateral(level) for lateral, level in zip(self.lateral, maps, strict=True)]
        for number in reversed(range(len(merged) - 1)):
            finer = merged[number]
            merged[number] = finer + functional.interpolate(merged[number + 1], size=finer.shape[2:])
        levels = [output(level) for output, level in zip(self.output, merged, strict=True)]
        p6 = self.p6(merged[-1] if self.p6_from_lateral else levels[-1])
        return [*levels, p6, self.p7(p6.relu() if self.relu_before_p7 else p6)]
