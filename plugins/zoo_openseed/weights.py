"""From a checkpoint in the authors' layout to the network, whose variant the tensors tell."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from zoo.nn import load_strictly, read_tensors
from zoo.nn.swin import SWIN_UNUSED
from zoo.plugin import Checkpoint
from zoo_openseed.decoder import Decoder
from zoo_openseed.encoder import ImageEncoder, MaskFeatures, MaskHead
from zoo_openseed.text import TextEncoder

# The last two are copies of the box head and of the decoder's norm.
_UNUSED = rf"{SWIN_UNUSED}|^criterion\.|^match\.bbox_embed\.\d|^match\.norm\."

# Each pattern is replaced in turn.
_RENAMES = {
    r"^backbone\.": "image.backbone.",
    r"^sem_seg_head\.pixel_decoder\.(transformer\.(encoder\.)?)?": "image.",
    r"^image\.(adapter_1|layer_1)\.norm\.": r"mask_features.\1.1.",
    r"^image\.(adapter_1|layer_1)\.": r"mask_features.\1.0.",
    r"^image\.mask_features\.": "masks.mask_features.",
    r"^sem_seg_head\.predictor\.(decoder\.)?": "match.",
    r"^match\.lang_encoder\.logit_scale": "match.logit_scale",
    r"^match\.(lang_encoder\.)+": "text.",
    r"\.mlp\.c_": ".c_",
    r"^match\._bbox_embed\.": "match.bbox_embed.",
    r"^match\.query_": "match.background.query_",
    r"\.sampling_offsets\.": ".offsets.",
    r"\.attention_weights\.": ".weights.",
    r"\.(value|output)_proj\.": r".\1.",
}
_PUBLISHED_CONTEXT = 18


class Network(nn.Module):
    def __init__(self, context: int, background_queries: int) -> None:
        super().__init__()
        self.image, self.text, self.match = ImageEncoder(), TextEncoder(context), Decoder(background_queries)
        self.mask_features, self.masks = MaskFeatures(), MaskHead()


def load(checkpoint: Checkpoint) -> Network:
    tensors = read(checkpoint)
    background = max(_rows(tensors, f"match.background.query_{part}.weight") for part in ("feat", "embed"))
    with torch.device("meta"):
        network = Network(context_length(tensors), background)
    load_strictly(network, tensors, checkpoint, unused=_UNUSED)
    return network.eval()


def read(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """The tensors under the network's names."""
    tensors = {}
    for name, tensor in read_tensors(checkpoint).items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    return tensors


def context_length(tensors: Mapping[str, Tensor]) -> int:
    """The authors' settings have said both 18 and 77, so only the weights can tell."""
    return _rows(tensors, "text.positional_embedding") or _PUBLISHED_CONTEXT


def _rows(tensors: Mapping[str, Tensor], name: str) -> int:
    """0 for a tensor that is absent or no matrix. Strict loading then says which."""
    return len(tensors[name]) if name in tensors and tensors[name].ndim == 2 else 0
