"""Joining phrases into the caption "cat. red car.", and knowing which tokens are whose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer


def without_separators(phrase: str) -> str:
    """The network ends a phrase at "." or "?", which would cut "St. Bernard" in two."""
    return phrase.replace(".", " ").replace("?", " ")


@dataclass(frozen=True)
class Caption:
    ids: np.ndarray
    """(1, tokens)"""
    positions: np.ndarray
    """(1, tokens), counted afresh in each phrase."""
    groups: np.ndarray
    """(1, tokens). Tokens attend only within their group: a phrase with its full stop."""
    shares: np.ndarray
    """(tokens, phrases). Multiplying by it averages each phrase's own tokens."""

    @classmethod
    def of(cls, phrases: Sequence[str], tokenizer: Tokenizer) -> "Caption":
        start, stop, end = tokenizer.encode(".").ids
        words = [tokenizer.encode(phrase, add_special_tokens=False).ids for phrase in phrases]
        runs = [[start], *([*ids, stop] for ids in words), [end]]
        ids = np.concatenate(runs, dtype=np.int64)
        positions = np.concatenate([np.arange(len(run)) for run in runs])
        groups = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        owns = (groups[:, None] == np.arange(1, len(phrases) + 1)) & (ids != stop)[:, None]
        return cls(ids[None], positions[None], groups[None], (owns / owns.sum(axis=0)).astype(np.float32))
