"""The weights that training starts from."""

from collections.abc import Sequence

from zoo import WeightsError
from zoo.plugin import Checkpoint
from zoo.train import pretrained_tensors
from zoo_atss_efl import weights
from zoo_atss_efl.design import ANCHOR_SIDES, Design
from zoo_atss_efl.network import Network


def load_backbone(network: Network, source: str) -> None:
    """From an ImageNet classifier in timm's or torchvision's names."""
    tensors = {name: one for name, one in pretrained_tensors(source).items() if not name.startswith("fc.")}
    try:
        network.backbone.load_state_dict(tensors)
    except RuntimeError as error:
        raise WeightsError(f"{source} does not fit this model's backbone. Is it another ResNet?") from error


def carry_over(start: Checkpoint, network: Network, classes: Sequence[str]) -> None:
    """Take all of a trained model. Of its classifier, take the classes that have the same names."""
    known = {name: number for number, name in enumerate(Design.of(start.entry).classes)}
    kept = [number for number, name in enumerate(classes) if name in known]
    sources = [known[classes[number]] for number in kept]
    tensors = weights.load(start).state_dict()
    classifier = network.roi_head.cls_subnet_pred.state_dict(prefix="roi_head.cls_subnet_pred.")
    for name, fresh in classifier.items():
        old, new = (tensor.unflatten(0, (len(ANCHOR_SIDES), -1)) for tensor in (tensors[name], fresh))
        new[:, kept] = old[:, sources]
    network.load_state_dict(tensors | classifier)
