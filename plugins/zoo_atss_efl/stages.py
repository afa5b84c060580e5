"""The network as one stage, which traces once for any image size."""

import torch
from torch import Tensor, nn

from zoo.nn import example_pixels
from zoo.nn.resnet import fold_norms
from zoo.nn.swin import pad_to_multiple
from zoo.plugin import Checkpoint, Stage
from zoo_atss_efl import weights
from zoo_atss_efl.decoding import PAIRS_PER_LEVEL
from zoo_atss_efl.design import Design
from zoo_atss_efl.network import Network


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    network = weights.load(checkpoint)
    fold_norms(network.backbone)
    stage = ImageStage(network, Design.of(checkpoint.entry).pad_to).to(memory_format=torch.channels_last)
    return {"image": Stage(stage, [[example_pixels(130, 200)], [example_pixels(220, 140)]])}


class ImageStage(nn.Module):
    def __init__(self, network: Network, pad_to: int) -> None:
        super().__init__()
        self.network, self.pad_to = network, pad_to

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """For the likeliest anchors of each level: their numbers in it, their deltas, and their scores.

        A level's best pairs of anchor and class lie among as many anchors, so the others are never scored.
        """
        image, levels = pad_to_multiple(self.network.normalize(pixels), self.pad_to), []
        for logits, deltas, iou_logits in self.network(image):
            quality = iou_logits.float().sigmoid()
            best = logits.amax(dim=2).float().sigmoid() * quality[..., 0]
            rows = best.argsort(dim=1, descending=True)[:, :PAIRS_PER_LEVEL]
            scores = _rows(logits, rows).float().sigmoid() * _rows(quality, rows)
            levels.append((rows, _rows(deltas, rows).float(), scores))
        return tuple(torch.cat(parts, dim=1) for parts in zip(*levels, strict=True))


def _rows(values: Tensor, rows: Tensor) -> Tensor:
    """Whole rows are copied, which is much quicker than `gather` on 1,203 columns."""
    starts = torch.arange(values.shape[0], device=values.device)[:, None] * values.shape[1]
    taken = values.flatten(0, 1).index_select(0, (rows + starts).flatten())
    return taken.reshape(values.shape[0], -1, values.shape[2])
