"""From the candidates of each pass to the detections that answer the queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL.Image import Image

from zoo.boxes import clip
from zoo.candidates import Candidates, Pairs
from zoo.errors import PluginError
from zoo.masks import Masks
from zoo.model import Model, Size
from zoo.query.evidence import Evidence
from zoo.query.explaining import WHOLE, Explanation, Outcome, explain_inquiry, explain_name
from zoo.query.judging import Judge
from zoo.query.names import Names
from zoo.query.plan import Plan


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
    model: Model,
    plan: Plan,
    passes: Sequence[Candidates],
    size: Size,
    threshold: float,
    top: int | None,
    explain: bool = False,
    swatch: Image | None = None,
) -> Selection:
    entry, evidence = model.checkpoint.entry, Evidence(plan, passes, size, swatch)
    judge, starts = Judge(entry, evidence), evidence.starts
    parts, names = [], {}
    for number, candidates in enumerate(passes):
        if plan.raw:
            pairs = model.raw_selection(candidates)
            pairs = replace(pairs, boxes=clip(pairs.boxes, size))[pairs.scores >= threshold]
        elif any(plan.labels[starts[number] : starts[number + 1]]):
            names[number] = Names(entry, evidence, number, judge)
            pairs = names[number].best(threshold, top)
        else:
            continue
        parts.append(replace(pairs, phrases=pairs.phrases + starts[number]))

    # Each query with conditions gets a column after those of the passes.
    judged = {query: judge.answer(plan.inquiries[query]) for query in sorted(plan.inquiries)}
    for column, (query, found) in enumerate(judged.items(), len(plan.labels)):
        pairs = Pairs(found.boxes, found.scores, np.full(len(found.rows), column), found.rows)[found.allowed]
        pairs = pairs.best_first()[: plan.inquiries[query].thing.limit]
        parts.append(pairs[pairs.scores >= threshold])
    askers = [*plan.labels, *((query,) for query in judged)]
    numbers = np.array([*evidence.pass_of(np.arange(starts[-1])), *(one.number for one in judged.values())])

    copies = np.array([len(labels) for labels in askers])
    pairs = Pairs.join(parts).best_first()
    pairs = pairs[copies[pairs.phrases] > 0][:top]
    labels = [label for phrase in pairs.phrases for label in askers[phrase]][:top]
    pairs = pairs[np.repeat(np.arange(len(pairs)), copies[pairs.phrases])[:top]]
    chosen = Selection(pairs.boxes, pairs.scores, labels, numbers[pairs.phrases], pairs.rows)
    if not explain:
        return chosen

    columns: dict[str, list[int]] = {}
    for column, asking in enumerate(plan.labels):
        for query in asking:
            columns.setdefault(query, []).append(column)
    explanations, returned = [], np.array(labels, object)
    for query in plan.queries:
        outcome = Outcome(query, chosen.rows[returned == query], threshold)
        if query in judged:
            explanations.append(explain_inquiry(outcome, plan.inquiries[query], judged[query], entry.nms_iou))
        elif not entry.family.gives_confidence:
            explanations.append(Explanation(query, (WHOLE,), ()))
        else:
            number = numbers[columns[query][0]]
            explanations.append(explain_name(outcome, names[number], columns[query] - starts[number]))
    return replace(chosen, explanations=tuple(explanations))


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
