"""From text to tokens, and to one vector for each phrase."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from zoo.memo import Memo
from zoo.runtimes.base import to_numpy

_BATCH = 64
_REMEMBERED_PHRASES = 20_000


def parse_tokenizer(text: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(text)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # A query's "[SEP]" is text like any other.
    return tokenizer


class PhraseEncoder:
    """Encodes each phrase once, however the lists that hold it change.

    `stage` takes token ids (phrases, tokens), padded with zeros. It must be causal, so that padding is inert.
    """

    def __init__(self, tokenizer: Tokenizer, stage: Callable[[np.ndarray], Sequence[Any]]) -> None:
        self._tokenizer = tokenizer
        self._stage = stage
        self._vectors: Memo[np.ndarray] = Memo(_REMEMBERED_PHRASES)

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        vectors = {phrase: vector for phrase in phrases if (vector := self._vectors.get(phrase)) is not None}
        tokens = {phrase: self._tokenizer.encode(phrase).ids for phrase in phrases if phrase not in vectors}
        shortest_first = sorted(tokens, key=lambda phrase: (len(tokens[phrase]), phrase))
        for start in range(0, len(shortest_first), _BATCH):
            batch = shortest_first[start : start + _BATCH]
            ids = np.zeros((len(batch), len(tokens[batch[-1]])), np.int64)
            for row, phrase in enumerate(batch):
                ids[row, : len(tokens[phrase])] = tokens[phrase]
            for phrase, vector in zip(batch, to_numpy(self._stage(ids)[0]), strict=True):
                vectors[phrase] = self._vectors.put(phrase, vector.copy())
        return np.stack([vectors[phrase] for phrase in phrases])
