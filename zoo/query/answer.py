"""From the candidates of each pass to the detections that answer the queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from PIL.Image import Image

from zoo.boxes import clip, non_maximum_suppression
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

    # Each inquiry gets a column after those of the passes.
    inquiries = {column: inquiry for column, (_, inquiry) in enumerate(plan.inquiries, int(starts[-1]))}
    judged = {column: judge.answer(inquiry) for column, inquiry in inquiries.items()}
    askers = [*plan.labels, *((query,) for query, _ in plan.inquiries)]
    for _, columns in groupby(judged, askers.__getitem__):
        limits = {column: inquiries[column].thing.limit for column in columns}
        pairs = Pairs.join(
            [judged[column].pairs(column)[:limit] for column, limit in limits.items()]
        ).best_first()
        pairs = pairs[non_maximum_suppression(pairs.boxes, entry.nms_iou)] if len(limits) > 1 else pairs
        parts.append(pairs[pairs.scores >= threshold])
    numbers = np.array([*evidence.pass_of(np.arange(starts[-1])), *(one.number for one in judged.values())])

    copies = np.array([len(labels) for labels in askers])
    pairs = Pairs.join(parts).best_first()
    pairs = pairs[copies[pairs.phrases] > 0][:top]
    labels = [label for phrase in pairs.phrases for label in askers[phrase]][:top]
    pairs = pairs[np.repeat(np.arange(len(pairs)), copies[pairs.phrases])[:top]]
    chosen = Selection(pairs.boxes, pairs.scores, labels, numbers[pairs.phrases], pairs.rows)
    if not explain:
        return chosen

    def explanation(query: str, columns: list[int]) -> Explanation:
        def outcome(among: list[int]) -> Outcome:
            return Outcome(query, pairs.rows[(returned == query) & np.isin(pairs.phrases, among)], threshold)

        if columns[0] in judged:
            return Explanation.join(
                [explain_inquiry(outcome([n]), inquiries[n], judged[n], entry.nms_iou) for n in columns]
            )
        if not entry.family.gives_confidence:
            return Explanation(query, (WHOLE,), ())
        number = numbers[columns[0]]
        return explain_name(outcome(columns), names[number], columns - starts[number])

    returned, asked_in = np.array(labels, object), defaultdict(list)
    for column, asking in enumerate(askers):
        for query in asking:
            asked_in[query].append(column)
    return replace(chosen, explanations=tuple(explanation(query, asked_in[query]) for query in plan.queries))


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
