"""The stable interface for plugins. See docs/plugins.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zoo.errors import ConfigError, brief
from zoo.family import PROCESSOR, PROCESSOR_AND_TOKENIZER, Ability, Family, Scoring, hookimpl

if TYPE_CHECKING:
    from zoo.boxes import area, clip, corners, fit_short_side, iou
    from zoo.cache import remembered
    from zoo.candidates import Answer, Candidates, MakeMasks, Pairs
    from zoo.catalogue import Entry
    from zoo.checkpoint import Checkpoint
    from zoo.files import replacing
    from zoo.mask_logits import MaskLogits
    from zoo.memo import Memo
    from zoo.model import Competition, Limits, Model, Size, StagedModel
    from zoo.notes import note
    from zoo.processing import Processing
    from zoo.resampling import resize_bilinear
    from zoo.runtimes.base import Runtime, Stage, to_numpy
    from zoo.text import PhraseEncoder, PrefixTree, parse_tokenizer

__all__ = [
    "PROCESSOR",
    "PROCESSOR_AND_TOKENIZER",
    "Ability",
    "Answer",
    "Candidates",
    "Checkpoint",
    "Competition",
    "ConfigError",
    "Entry",
    "Family",
    "Limits",
    "MakeMasks",
    "MaskLogits",
    "Memo",
    "Model",
    "Pairs",
    "PhraseEncoder",
    "PrefixTree",
    "Processing",
    "Runtime",
    "Scoring",
    "Size",
    "Stage",
    "StagedModel",
    "area",
    "brief",
    "clip",
    "corners",
    "fit_short_side",
    "hookimpl",
    "iou",
    "note",
    "parse_tokenizer",
    "remembered",
    "replacing",
    "resize_bilinear",
    "to_numpy",
]

# Imported on first use: an entry point takes its names from here, and must stay light.
_HOMES = {
    "boxes": ("area", "clip", "corners", "fit_short_side", "iou"),
    "cache": ("remembered",),
    "candidates": ("Answer", "Candidates", "MakeMasks", "Pairs"),
    "catalogue": ("Entry",),
    "checkpoint": ("Checkpoint",),
    "files": ("replacing",),
    "mask_logits": ("MaskLogits",),
    "memo": ("Memo",),
    "model": ("Competition", "Limits", "Model", "Size", "StagedModel"),
    "notes": ("note",),
    "processing": ("Processing",),
    "resampling": ("resize_bilinear",),
    "runtimes.base": ("Runtime", "Stage", "to_numpy"),
    "text": ("PhraseEncoder", "PrefixTree", "parse_tokenizer"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"zoo.{home}"), name)
    raise AttributeError(f"module 'zoo.plugin' has no attribute {name!r}")
