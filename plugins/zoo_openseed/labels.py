"""Label embeddings. Each costs 81 prompts, so it is computed once and kept, in memory and on disk."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from zoo.plugin import Memo, replacing

_REMEMBERED_LABELS = 20_000


class LabelEmbeddings:
    def __init__(self, embed: Callable[[str], np.ndarray], folder: Path) -> None:
        self._embed, self._folder = embed, folder
        self._vectors: Memo[np.ndarray] = Memo(_REMEMBERED_LABELS)

    def __call__(self, labels: Sequence[str]) -> np.ndarray:
        return np.stack([self._vectors.get_or_make(label, partial(self._stored, label)) for label in labels])

    def _stored(self, label: str) -> np.ndarray:
        path = self._folder / f"{hashlib.sha256(ascii(label).encode()).hexdigest()}.npy"
        with suppress(OSError, ValueError, EOFError):
            vector = np.load(path)
            if np.isclose(np.linalg.norm(vector), 1):  # Anything else is damage.
                return vector
        vector = self._embed(label)
        with suppress(OSError), replacing(path) as temporary:  # A read-only cache still serves.
            np.save(temporary, vector)
        return vector
