"""From the candidates of each pass to the detections that answer the queries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.candidates import Candidates
from zoo.errors import PluginError
from zoo.masks import Masks
from zoo.model import Model, Size
from zoo.query.evidence import Evidence
from zoo.query.explaining import Explanation, explanations_of
from zoo.query.findings import Findings


@dataclass(frozen=True)
class Selection:
    """Best first."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: list[str]
    passes: np.ndarray
    rows: np.ndarray
    """With `passes`, which candidate each detection was."""
    explanations: tuple[Explanation, ...] | None = None


def answer(
    model: Model, evidence: Evidence, threshold: float, top: int | None, *, explain: bool
) -> Selection:
    findings = Findings(model, evidence)
    pairs, labels = findings.best(threshold, top)
    explanations = explanations_of(findings, pairs, labels, threshold) if explain else None
    return Selection(
        pairs.boxes, pairs.scores, labels, findings.passes[pairs.phrases], pairs.rows, explanations
    )


def masks_of(chosen: Selection, passes: Sequence[Candidates], size: Size) -> Masks:
    """Each candidate's mask is made once, and is run-length encoded before the next is made."""
    runs: dict[tuple[int, int], np.ndarray] = {}
    for number in np.unique(chosen.passes):
        rows, make = np.unique(chosen.rows[chosen.passes == number]), passes[number].masks
        if make is None:
            raise PluginError("The model declares masks, so its Candidates must have `masks`.")
        try:
            runs.update(
                zip(((number, row) for row in rows), Masks.encode(make(rows, size), *size).runs, strict=True)
            )
        except ValueError as error:
            raise PluginError(f"Candidates.masks must give one mask for each row: {error}.") from error
    return Masks([runs[key] for key in zip(chosen.passes, chosen.rows, strict=True)], *size)
