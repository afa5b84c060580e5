"""The text that GLIP reads, and which of its tokens are whose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

_SEPARATOR = ". "


def cleaned(label: str) -> str:
    """A label as the authors' evaluation words it: "bow_(weapon)" becomes "bow "."""
    return re.sub(r"\(.*\)", "", label).replace("_", " ").replace("  ", " ")


@dataclass(frozen=True)
class Prompt:
    ids: np.ndarray
    """(1, tokens)"""
    shares: np.ndarray
    """(tokens, phrases). Multiplying by it averages each phrase's own tokens."""

    @classmethod
    def of_caption(cls, caption: str, spans: Sequence[tuple[int, int]], tokenizer: Tokenizer) -> "Prompt":
        """A phrase owns every token that its span of characters touches."""
        encoding = tokenizer.encode(caption)
        tokens, phrases = np.array(encoding.offsets), np.reshape(spans, (-1, 2))
        owns = (tokens[:, :1] < phrases[:, 1]) & (tokens[:, 1:] > phrases[:, 0])
        shares = owns / owns.sum(axis=0).clip(min=1)
        return cls(np.array([encoding.ids], np.int64), shares.astype(np.float32))

    @classmethod
    def of_labels(cls, labels: Sequence[str], tokenizer: Tokenizer) -> "Prompt":
        spans, start = [], 0
        for label in labels:
            spans.append((start, start + len(label)))
            start += len(label) + len(_SEPARATOR)
        return cls.of_caption(_SEPARATOR.join(labels), spans, tokenizer)
