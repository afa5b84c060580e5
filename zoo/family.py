"""What a plugin declares about its detectors. Listing models reads only this, so it imports nothing heavy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import pluggy

INTERFACE = 1
"""The newest version of the plugin interface. A plugin's module states its own as `ZOO_INTERFACE`."""

hookimpl = pluggy.HookimplMarker("zoo")
_hookspec = pluggy.HookspecMarker("zoo")


class Ability(StrEnum):
    OPEN_VOCABULARY = "open vocabulary"
    FIXED_CLASSES = "fixed classes"
    CAPTIONS = "captions"
    MASKS = "masks"
    SEGMENTATION = "segmentation"
    """Semantic and panoptic maps. Instances need only `MASKS`."""
    BOX_MASKS = "box masks"
    """Masks for boxes that it is given. A family may have this alone, with no vocabulary."""
    QUESTIONS = "questions"
    TRAINING = "training"


VOCABULARIES = frozenset({Ability.OPEN_VOCABULARY, Ability.FIXED_CLASSES})


class Mode(StrEnum):
    """What a segment is."""

    INSTANCE = "instance"
    """One thing. Masks may overlap."""
    SEMANTIC = "semantic"
    """All the pixels of a label."""
    PANOPTIC = "panoptic"
    """One thing, or all the pixels of a label for stuff. Masks do not overlap."""


class Scoring(StrEnum):
    """How the phrases of one pass bear on each other."""

    INDEPENDENT = "independent"
    """The boxes are fixed, and a phrase's scores do not depend on the other phrases."""
    JOINT = "joint"
    """Phrases affect each other, so the core sorts them and chunks them repeatably."""
    PER_PHRASE = "per phrase"
    """Each phrase has its own boxes and costs a pass."""


Needs = tuple[tuple[str, ...], ...]
"""Groups of file names, of which a checkpoint must have one each."""

TOKENIZER_FILES = ("tokenizer.json", "merges.txt", "vocab.txt")
CONFIG: Needs = (("config.json",),)
PROCESSOR: Needs = (*CONFIG, ("preprocessor_config.json", "processor_config.json"))
PROCESSOR_AND_TOKENIZER: Needs = (*PROCESSOR, TOKENIZER_FILES)


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    model: str
    """Where the `Model` subclass is, as `module:Class`. It is imported only when a checkpoint loads."""
    abilities: frozenset[Ability] | set[Ability]
    """A checkpoint may declare its own, as it may `assumes_presence`."""
    scoring: Scoring
    assumes_presence: bool = False
    """It points at something even when the thing is absent."""
    gives_confidence: bool = True
    """If not, its scores only rank the boxes, and results have NaN in their place."""
    trainer: str | None = None
    """For `Ability.TRAINING`: where the trainer is, as `module:Class`. It is imported only to train."""
    english_only: bool = True
    model_types: tuple[str, ...] = ()
    """Values of `model_type` in `config.json` that mark an uncatalogued repo or folder as this family's."""
    needs: Needs = CONFIG
    """The files that a checkpoint needs beside its weights."""
    state_keys: tuple[str, ...] = ()
    """Keys under which the authors' pickles hold the tensors. The first that is not None is taken."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Catalogue settings for the checkpoints that do not give their own."""


class Hooks:
    @_hookspec
    def zoo_families(self) -> Iterable[Family]:
        """The families that this plugin adds."""
        raise NotImplementedError

    @_hookspec
    def zoo_catalogue(self) -> Path:
        """A file in the format of `zoo.toml`, with the checkpoints that this plugin adds."""
        raise NotImplementedError
