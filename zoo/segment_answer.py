"""What a call to `segment` asks for, and its answer as detections."""

from dataclasses import replace
from typing import Any

import numpy as np

from zoo.candidates import Candidates
from zoo.errors import QueryError
from zoo.family import Mode
from zoo.model import Model, Size
from zoo.query.answer import Selection
from zoo.query.plan import Plan, make_plan
from zoo.request import Request
from zoo.segmenting import panoptic, semantic


def plan_map(model: Model, labels: tuple[str, ...], raw: bool) -> Plan:
    """The labels go to the model whole and together, since they compete for the same pixels."""
    plan = make_plan(model, labels if raw else tuple(sorted(labels)), True)
    name = model.checkpoint.entry.name
    if len(plan.passes) > 1:
        raise QueryError(f"{name} cannot take these {len(labels):,} labels at once, as a map needs.")
    for same in plan.labels:
        if len(same) > 1:
            raise QueryError(f"{name} reads {same[0]!r} and {same[1]!r} as one label. Give only one of them.")
    return replace(plan, queries=labels or plan.queries, raw=raw)


def map_segments(model: Model, request: Request, candidates: Candidates, size: Size) -> dict[str, Any]:
    """The fields of `Detections` for a semantic or panoptic map. Threshold and top choose among segments."""
    plan = request.plan
    names = [labels[0] if labels else None for labels in plan.labels]  # None: a class that was not asked for.
    if request.mode is Mode.SEMANTIC:
        segments = semantic(candidates, model.competition, size, exact=plan.raw)
    else:
        stuff = {column for column, name in enumerate(names) if name in request.stuff}
        segments = panoptic(candidates, model.competition, size, stuff)
    best = [
        number
        for number in np.argsort(-segments.scores, kind="stable").tolist()
        if names[segments.columns[number]] and segments.scores[number] >= request.threshold
    ][: request.top]
    masks = segments.masks(best)
    labels = [names[column] for column in segments.columns[best]]
    return {"boxes": masks.bounds, "scores": segments.scores[best], "labels": labels, "masks": masks}


def without_stuff(chosen: Selection, request: Request) -> Selection:
    """Among instances, stuff only competes."""
    rows = [row for row, label in enumerate(chosen.labels) if label not in request.stuff][: request.top]
    arrays = {name: getattr(chosen, name)[rows] for name in ("boxes", "scores", "passes", "rows")}
    return replace(chosen, labels=[chosen.labels[row] for row in rows], **arrays)
