"""The paper's "improved baseline": a ResNet, a feature pyramid, and one head for all five levels."""

import math

import torch
from torch import Tensor, nn

from zoo.nn import FeaturePyramid, Normalize
from zoo.nn.resnet import ResNet
from zoo_atss_efl.design import ANCHOR_SIDES, Design

_MEAN = (123.675, 116.28, 103.53)
_STD = (58.395, 57.12, 57.375)
_GROUPS = 32


class Network(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        with torch.device("cpu"):  # The rest may be built on the meta device.
            self.normalize = Normalize(_MEAN, _STD)
        self.backbone = ResNet(design.backbone, nn.BatchNorm2d)
        widths = self.backbone.widths[1:]
        self.neck = FeaturePyramid(widths, design.width, p6_from_lateral=True, relu_before_p7=False)
        self.roi_head = Head(design)

    def forward(self, image: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """From a normalised and padded batch to the head's outputs on each level."""
        return [self.roi_head(level) for level in self.neck(self.backbone(image)[1:])]

    def initialize(self, prior: float) -> None:
        """All but the backbone. At first, every anchor has this probability of every class."""
        for part in (self.neck, self.roi_head):
            for layer in part.modules():
                if isinstance(layer, nn.Conv2d):
                    if part is self.neck:
                        nn.init.xavier_normal_(layer.weight)
                    else:
                        nn.init.normal_(layer.weight, std=0.01)
                    if layer.bias is not None:
                        nn.init.zeros_(layer.bias)
        nn.init.constant_(self.roi_head.get_parameter("cls_subnet_pred.bias"), math.log(prior / (1 - prior)))


class Head(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.classes = len(design.classes)
        self.cls_subnet, self.box_subnet = _tower(design), _tower(design)
        self.cls_subnet_pred, self.box_subnet_pred, self.iou_pred = (
            nn.Conv2d(design.width, len(ANCHOR_SIDES) * values, 3, padding=1)
            for values in (self.classes, 4, 1)
        )

    def forward(self, level: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As (batch, anchors, N): a logit for each class, four box deltas, and the logit of the box's IoU."""
        where = self.box_subnet(level)
        return (
            _by_anchor(self.cls_subnet_pred(self.cls_subnet(level)), self.classes),
            _by_anchor(self.box_subnet_pred(where), 4),
            _by_anchor(self.iou_pred(where), 1),
        )


def _tower(design: Design) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(design.depth):
        convolution = nn.Conv2d(design.width, design.width, 3, padding=1, bias=False)
        layers += [convolution, nn.GroupNorm(_GROUPS, design.width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _by_anchor(maps: Tensor, values: int) -> Tensor:
    """The published weights' channels are anchor-major, unlike those of the authors' later code."""
    return maps.permute(0, 2, 3, 1).reshape(maps.shape[0], -1, values)
