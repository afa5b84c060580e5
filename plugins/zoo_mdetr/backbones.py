"""The image backbones. Each gives maps at strides 4, 8, 16 and 32."""

from torch import nn

from zoo.nn.resnet import ResNet
from zoo.plugin import ConfigError

_NAMES = ("resnet101", "efficientnet_b3", "efficientnet_b5")


def make_backbone(name: str) -> tuple[nn.Module, list[int]]:
    """The backbone without weights, and the channels of its maps."""
    if name not in _NAMES:
        raise ConfigError(f"MDETR has no backbone {name!r}. Use {', '.join(_NAMES)}.")
    if name == "resnet101":
        resnet = ResNet(name)
        return resnet, resnet.widths
    import timm

    # MDETR froze the norms with PyTorch's eps, not the 1e-3 that these networks were first trained with.
    network = timm.create_model(f"tf_{name}", features_only=True, out_indices=(1, 2, 3, 4), bn_eps=1e-5)
    return timm.layers.freeze_batch_norm_2d(network), network.feature_info.channels()
