"""From text to tokens, and to one vector for each phrase."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from zoo.memo import Memo
from zoo.runtimes.base import to_numpy

_BATCH = 128
_REMEMBERED_PHRASES = 20_000


def parse_tokenizer(text: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(text)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # A query's "[SEP]" is text like any other.
    return tokenizer


class PrefixTree(NamedTuple):
    """Phrases in which those that begin alike, as in "a photo of a", share their first tokens as nodes.

    In a causal encoder this changes no result, and about halves the work for phrases in one prompt.
    """

    ids: np.ndarray
    """(nodes,)"""
    positions: np.ndarray
    """(nodes,)"""
    paths: np.ndarray
    """(phrases, tokens): each phrase's nodes, padded at the end."""
    places: np.ndarray
    """(nodes,): where each stands in the flattened paths."""
    ends: np.ndarray
    """(phrases,): the last node of each."""

    @classmethod
    def of(cls, phrases: Sequence[Sequence[int]]) -> "PrefixTree":
        paths = np.zeros((len(phrases), max(map(len, phrases))), np.int64)
        children: dict[tuple[int, int], int] = {}
        nodes: list[tuple[int, int, int]] = []
        ends = []
        for row, ids in enumerate(phrases):
            node = -1
            for position, token in enumerate(ids):
                node = paths[row, position] = children.setdefault((node, token), len(nodes))
                if node == len(nodes):
                    nodes.append((token, position, row * paths.shape[1] + position))
            ends.append(node)
        tokens, positions, places = np.array(nodes, np.int64).T.copy()
        return cls(tokens, positions, paths, places, np.array(ends, np.int64))


class PhraseEncoder:
    """Encodes each phrase once, however the lists that hold it change.

    `stage` takes the arrays of a `PrefixTree`, and its first output has a vector for each phrase.
    """

    def __init__(self, tokenizer: Tokenizer, stage: Callable[..., Sequence[Any]]) -> None:
        self._tokenizer = tokenizer
        self._stage = stage
        self._vectors: Memo[np.ndarray] = Memo(_REMEMBERED_PHRASES)

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        vectors = {phrase: vector for phrase in phrases if (vector := self._vectors.get(phrase)) is not None}
        unknown = sorted(set(phrases) - vectors.keys())  # Neighbours then begin alike.
        for start in range(0, len(unknown), _BATCH):
            batch = unknown[start : start + _BATCH]
            tree = PrefixTree.of([self._tokenizer.encode(phrase).ids for phrase in batch])
            for phrase, vector in zip(batch, to_numpy(self._stage(*tree)[0]), strict=True):
                vectors[phrase] = self._vectors.put(phrase, vector.copy())
        return np.stack([vectors[phrase] for phrase in phrases])
