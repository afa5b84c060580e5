"""Loading a checkpoint in transformers' format: strictly, from disk alone, and without running its code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from zoo.checkpoint import Checkpoint
from zoo.errors import WeightsError, brief
from zoo.nn.weights import read_tensors, require_fit

_FROM_DISK = {"local_files_only": True, "trust_remote_code": False}


def load_network(network_class: Any, checkpoint: Checkpoint) -> Any:
    """A transformers network in float32 on the CPU. A missing or misshapen tensor is an error."""
    tensors = read_tensors(checkpoint)
    with _reading(checkpoint):
        network, report = network_class.from_pretrained(
            None,
            config=_config(checkpoint),
            state_dict=tensors,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    misshapen = [key[0] for key in report["mismatched_keys"]]
    require_fit(checkpoint, report["missing_keys"], misshapen, report["unexpected_keys"])
    for module in network.modules():
        if hasattr(module, "loss_type"):  # Tracing reads every property, and this one warns when unset.
            module.loss_type = module.loss_type or "ForObjectDetection"
    return network.eval()


def load_image_processor(checkpoint: Checkpoint) -> Any:
    from transformers import AutoImageProcessor

    with _reading(checkpoint):
        return AutoImageProcessor.from_pretrained(checkpoint.folder, config=_config(checkpoint), **_FROM_DISK)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    from transformers import AutoTokenizer

    with _reading(checkpoint):
        return AutoTokenizer.from_pretrained(checkpoint.folder, config=_config(checkpoint), **_FROM_DISK)


def _config(checkpoint: Checkpoint) -> Any:
    from transformers import CONFIG_MAPPING

    settings = dict(checkpoint.config)
    # Given a backbone by name and options alone, transformers asks the Hub whether that name is a repo.
    if settings.get("backbone_kwargs") and settings.get("backbone") and not settings.get("backbone_config"):
        backbone = {"backbone": settings.pop("backbone"), **settings.pop("backbone_kwargs")}
        settings["backbone_config"] = {"model_type": "timm_backbone", **backbone}
    return CONFIG_MAPPING[settings["model_type"]].from_dict(settings)


@contextmanager
def _reading(checkpoint: Checkpoint) -> Iterator[None]:
    """Replace transformers' reports and progress bars by the zoo's one line."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    # Its own switch for the bars would also change the user's setting for the Hub's.
    hook = logging.set_tqdm_hook(lambda _bar, arguments, _options: logging.EmptyTqdm(*arguments))
    try:
        yield
    except Exception as error:
        raise WeightsError(f"Cannot load the model in {checkpoint.folder}: {brief(error)}.") from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
