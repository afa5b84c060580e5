"""The stable interface for plugins. See docs/plugins.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zoo.family import PROCESSOR, PROCESSOR_AND_TOKENIZER, Ability, Family, Scoring, hookimpl

if TYPE_CHECKING:
    from zoo.boxes import corners, fit_short_side
    from zoo.candidates import Answer, Candidates, MakeMasks, Pairs
    from zoo.checkpoint import Checkpoint
    from zoo.mask_logits import MaskLogits
    from zoo.model import Competition, Limits, Model, Size, StagedModel
    from zoo.processing import Processing
    from zoo.runtimes.base import Runtime, Stage, to_numpy
    from zoo.text import PhraseEncoder

__all__ = [
    "PROCESSOR",
    "PROCESSOR_AND_TOKENIZER",
    "Ability",
    "Answer",
    "Candidates",
    "Checkpoint",
    "Competition",
    "Family",
    "Limits",
    "MakeMasks",
    "MaskLogits",
    "Model",
    "Pairs",
    "PhraseEncoder",
    "Processing",
    "Runtime",
    "Scoring",
    "Size",
    "Stage",
    "StagedModel",
    "corners",
    "fit_short_side",
    "hookimpl",
    "to_numpy",
]

# Imported on first use: an entry point takes its names from here, and must stay light.
_HOMES = {
    "boxes": ("corners", "fit_short_side"),
    "candidates": ("Answer", "Candidates", "MakeMasks", "Pairs"),
    "checkpoint": ("Checkpoint",),
    "mask_logits": ("MaskLogits",),
    "model": ("Competition", "Limits", "Model", "Size", "StagedModel"),
    "processing": ("Processing",),
    "runtimes.base": ("Runtime", "Stage", "to_numpy"),
    "text": ("PhraseEncoder",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"zoo.{home}"), name)
    raise AttributeError(f"module 'zoo.plugin' has no attribute {name!r}")
