"""The PhraseCut mask head: each query's attention over the image, enlarged through the backbone's maps."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (128, 64, 32, 16)
_GROUPS = 8


class MaskFeatures(nn.Module):
    """The part of the head that is the same for every query and every phrase.

    The head's first convolution reads the image's map beside a query's attention maps. It is linear, so the
    image's share, which is a third of the head's work, is computed once here.
    """

    def __init__(self, width: int, heads: int, finer_widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = (width + heads, *_WIDTHS[:-1])
        self.lay1 = nn.Conv2d(width, width + heads, 3, padding=1)
        self.adapters = nn.ModuleList(
            nn.Conv2d(wide, narrow, 1) for wide, narrow in zip(finer_widths[::-1], _WIDTHS[:-1], strict=True)
        )

    def forward(self, image: Tensor, finer: Sequence[Tensor]) -> list[Tensor]:
        """From the projected map and those at strides 4, 8 and 16, to maps at strides 32, 16, 8 and 4."""
        adapted = [adapt(level) for adapt, level in zip(self.adapters, finer[::-1], strict=True)]
        return [self.lay1(image), *adapted]


class MaskHead(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.q_linear, self.k_linear = nn.Linear(width, width), nn.Linear(width, width)
        widths = (width + heads, *_WIDTHS)
        self.lay1 = nn.Conv2d(heads, widths[0], 3, padding=1, bias=False)
        self.convs = nn.ModuleList(nn.Conv2d(wide, narrow, 3, padding=1) for wide, narrow in pairwise(widths))
        self.norms = nn.ModuleList(nn.GroupNorm(_GROUPS, size) for size in widths)
        self.out_lay = nn.Conv2d(widths[-1], 1, 3, padding=1)

    def forward(self, queries: Tensor, memory: Tensor, *features: Tensor) -> tuple[Tensor]:
        """Logits (K, 1, rows, columns) at stride 4, for K decoded queries (K, width) of one image.

        `memory` is the encoder's output (tokens, width), and `features` are from `MaskFeatures`.
        """
        coarsest, *finer = features
        rows, columns = coarsest.shape[2:]
        queries = self.q_linear(queries).view(-1, self.heads, self.head_width) * self.head_width**-0.5
        keys = self.k_linear(memory[: rows * columns]).view(-1, self.heads, self.head_width)
        # Unlike in DETR, each head has a softmax of its own.
        attention = (queries.transpose(0, 1) @ keys.permute(1, 2, 0)).softmax(dim=-1).transpose(0, 1)
        own = self.lay1(attention.reshape(-1, self.heads, rows, columns))
        # Added flat, or OpenVINO fuses the sum into the convolution, where it cannot broadcast over queries.
        maps = self.norms[0](own.flatten(2) + coarsest.flatten(2)).relu_().reshape(own.shape)
        for conv, norm, level in zip(self.convs, self.norms[1:], [None, *finer], strict=True):
            if level is not None:
                maps = level + functional.interpolate(maps, size=level.shape[2:], mode="nearest")
            maps = norm(conv(maps)).relu_()
        return (self.out_lay(maps),)
