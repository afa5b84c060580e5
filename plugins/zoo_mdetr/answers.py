"""GQA's answers: the vocabulary that names them, and the choice among them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zoo import WeightsError

VOCABULARY_FILE = "gqa_answer2id_by_type.json"
ANSWER_COUNTS = {"obj": 3, "attr": 403, "rel": 1594, "global": 111, "cat": 678}
"""For each type of question, in the order of the type head's outputs."""

Vocabulary = Mapping[str, Sequence[str]]


def read_vocabulary(path: Path) -> Vocabulary:
    """Each type's answers by index, from a file of the form {"answer_obj": {answer: index}, ...}."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise WeightsError(f"{path} is damaged: it is not valid JSON.") from error
    vocabulary: dict[str, list[str]] = {}
    for kind, count in ANSWER_COUNTS.items():
        key, wrong = f"answer_{kind}", f"{path} is not MDETR's GQA vocabulary"
        indices = content.get(key) if isinstance(content, dict) else None
        if not isinstance(indices, dict):
            raise WeightsError(f"{wrong}: it has no table {key!r}.")
        if len(indices) != count:
            raise WeightsError(f"{wrong}: {key!r} has {len(indices)} answers, and the model has {count}.")
        if {index for index in indices.values() if type(index) is int} != set(range(count)):
            raise WeightsError(f"{wrong}: {key!r} must number its answers from 0 to {count - 1}.")
        vocabulary[kind] = sorted(indices, key=indices.__getitem__)
    return vocabulary


def best_answer(probabilities: Sequence[np.ndarray], vocabulary: Vocabulary) -> tuple[str, float]:
    """From the probabilities of the types, and then of each type's answers. The likeliest type answers."""
    types, *heads = probabilities
    kind = int(types.argmax())
    index = int(heads[kind].argmax())
    return vocabulary[list(ANSWER_COUNTS)[kind]][index], float(types[kind] * heads[kind][index])
