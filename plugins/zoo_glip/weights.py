"""From a checkpoint in the authors' layout to the network."""

import re

import torch

from zoo.nn import load_strictly, read_tensors
from zoo.nn.swin import SWIN_UNUSED
from zoo.plugin import Checkpoint, ConfigError
from zoo_glip.network import VARIANTS, Network

_UNUSED = (
    rf"{SWIN_UNUSED}|^bert\.(pooler\.|embeddings\.position_ids)|^rpn\.(resizer|anchor_generator)\.|cls_logits"
)

# Each pattern is replaced in turn.
_RENAMES = {
    r"^backbone\.body\.": "swin.",
    r"^backbone\.fpn\.(top_blocks\.)?": "pyramid.",
    r"^language_backbone\.body\.model\.": "bert.",
    r"^rpn\.head\.": "head.",
    r"\.bbox_pred\.": ".deltas.",
    r"\.dot_product_projection_text\.": ".text_projection.",
    r"\.bias_lang$": ".token_bias",
    r"\.bias0$": ".bias",
    r"(\.scales\.\d)\.scale$": r"\1",
    r"\.DyConv\.0\.": ".coarser.",
    r"\.DyConv\.1\.": ".same.",
    r"\.DyConv\.2\.": ".finer.",
    r"\.bn\.": ".norm.",
    r"\.AttnConv\.1\.": ".gate.",
    r"\.relu\.": ".activation.",
    **{
        rf"\.b_attn\.{theirs.format(letter)}\b": f".{side}.{ours}"
        for letter, side in (("v", "image"), ("l", "text"))
        for theirs, ours in (
            ("gamma_{}", "gain"),
            ("layer_norm_{}", "norm"),
            (r"attn\.{}_proj", "keys"),
            (r"attn\.values_{}_proj", "values"),
            (r"attn\.out_{}_proj", "output"),
        )
    },
}
_FUSED_ROUND = ("exchanges.{}.fusion", "exchanges.{}.text_layer", "blocks.{}")
_PLAIN_ROUND = ("blocks.{}",)


def load(checkpoint: Checkpoint) -> Network:
    variant = VARIANTS.get(str(checkpoint.entry.options.get("variant")))
    if variant is None:
        raise ConfigError(f"{checkpoint.entry.name} needs the option variant, one of {', '.join(VARIANTS)}.")
    with torch.device("meta"):
        network = Network(variant)
    tensors = {translate(name, variant.fused): tensor for name, tensor in read_tensors(checkpoint).items()}
    load_strictly(network, tensors, checkpoint, unused=_UNUSED)
    return network.eval()


def translate(name: str, fused: bool) -> str:
    """The network's name for a tensor of the authors, whose tower lists every round's parts in a row."""
    parts = _FUSED_ROUND if fused else _PLAIN_ROUND

    def in_round(match: re.Match[str]) -> str:
        number, part = divmod(int(match[1]), len(parts))
        return parts[part].format(number)

    name = re.sub(r"^rpn\.head\.dyhead_tower\.(\d+)", in_round, name)
    name = re.sub(r"fpn_inner(\d)", lambda match: f"lateral.{int(match[1]) - 2}", name)
    name = re.sub(r"fpn_layer(\d)", lambda match: f"output.{int(match[1]) - 2}", name)
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
