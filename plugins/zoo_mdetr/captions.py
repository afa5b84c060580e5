"""Which phrase of a caption a box belongs to, from the tokens that it points at."""

from collections.abc import Sequence

import numpy as np

Span = tuple[int, int]

# Training spreads a box's probability evenly over its phrase's tokens, so they are all near the best one.
_MIN_SHARE_OF_BEST = 0.25


def assign_spans(
    pointers: np.ndarray, offsets: Sequence[Span], spans: Sequence[Span]
) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the span with its most probable token, and whether the box is about that span at all.

    `pointers` (boxes, positions) are probabilities. `offsets` are each token's characters, and are (0, 0) for
    the start and end marks. A box is not about its span if it points far more at words outside all spans.
    """
    starts, ends = np.array(offsets[: pointers.shape[1]]).T  # The longest caption's end mark has no position.
    pointers = pointers[:, : len(offsets)]

    def best_among(tokens: np.ndarray) -> np.ndarray:
        return pointers[:, tokens].max(axis=1, initial=0)

    by_span = np.stack([best_among((starts < end) & (ends > start)) for start, end in spans], axis=1)
    return by_span.argmax(axis=1), by_span.max(axis=1) >= _MIN_SHARE_OF_BEST * best_among(ends > 0)
