"""ResNets as detectors use them: with frozen batch norm, which inference folds away."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torchvision.models import get_model
from torchvision.ops import FrozenBatchNorm2d


class ResNet(nn.Module):
    """Torchvision's, such as "resnet101", under its tensor names and without the classifier."""

    def __init__(self, name: str, norm: type[nn.Module] = FrozenBatchNorm2d) -> None:
        super().__init__()
        whole = get_model(name, weights=None, norm_layer=norm)
        self.conv1, self.bn1, self.maxpool = whole.conv1, whole.bn1, whole.maxpool
        self.layer1, self.layer2 = whole.layer1, whole.layer2
        self.layer3, self.layer4 = whole.layer3, whole.layer4
        self.widths = [whole.fc.in_features // share for share in (8, 4, 2, 1)]

    def forward(self, image: Tensor) -> list[Tensor]:
        """The maps at strides 4, 8, 16 and 32, which have `widths` channels."""
        # Pooling commutes with ReLU, and leaves it a quarter of the work.
        maps = [self.maxpool(self.bn1(self.conv1(image))).relu_()]
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            maps.append(layer(maps[-1]))
        return maps[1:]


@torch.no_grad()
def fold_norms(backbone: nn.Module) -> None:
    """Merge each batch norm into the convolution declared just before it, as in torchvision and timm."""
    for parent in list(backbone.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    norm.running_mean,
                    norm.running_var,
                    norm.eps,
                    norm.weight,
                    norm.bias,
                )
                # Timm keeps the activation inside the norm.
                setattr(parent, name, getattr(norm, "act", nn.Identity()))
