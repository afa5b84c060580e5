"""The shape of a checkpoint's network and of its input, which are the `options` of its entry."""

from dataclasses import dataclass, fields, replace

import numpy as np

from zoo import WeightsError
from zoo.anchors import STRIDES, square_anchors
from zoo.plugin import Entry, Size
from zoo_atss_efl.lvis import lvis_classes

ANCHOR_SIDES = (6, 8)
"""In strides."""


@dataclass(frozen=True, kw_only=True)
class Design:
    """The defaults are the paper's."""

    backbone: str = "resnet50"
    width: int = 256
    """Channels of the pyramid and the head."""
    depth: int = 4
    """Convolutions in each of the head's two towers."""
    short_side: int = 800
    long_side: int = 1333
    pad_to: int = 64
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, entry: Entry) -> "Design":
        options = {field.name: entry.options.get(field.name, field.default) for field in fields(cls)}
        classes = options.pop("classes") or list(lvis_classes())
        design = replace(cls(), **options)
        rules = {
            "backbone": design.backbone in ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152"),
            "classes": isinstance(classes, list) and all(isinstance(name, str) for name in classes),
            **{key: type(value) is int and value > 0 for key, value in options.items() if key != "backbone"},
        }
        if wrong := [key for key, holds in rules.items() if not holds]:
            raise WeightsError(
                f"{entry.name} cannot have the option {wrong[0]} = {entry.options[wrong[0]]!r}."
            )
        if design.width % 32:
            raise WeightsError(f"{entry.name} has the width {design.width}, which must be a multiple of 32.")
        return replace(design, classes=tuple(classes))

    def resized(self, size: Size, zoom: float = 1) -> Size:
        # Zooming out shortens only the short side's target, as in the paper.
        scale = min(zoom * self.short_side / min(size), max(zoom, 1) * self.long_side / max(size))
        return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)

    def padded(self, size: Size) -> Size:
        return size[0] + -size[0] % self.pad_to, size[1] + -size[1] % self.pad_to


def anchors_of(padded: Size) -> list[np.ndarray]:
    """Each level's anchors, for an input of that size."""
    shapes = [(-(-padded[1] // stride), -(-padded[0] // stride)) for stride in STRIDES]
    return square_anchors(shapes, ANCHOR_SIDES)
