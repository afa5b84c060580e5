"""Everything that one image's passes say about the queries, before the best of it is chosen."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from zoo.boxes import clip, non_maximum_suppression
from zoo.candidates import Pairs
from zoo.model import Model
from zoo.query.evidence import Evidence
from zoo.query.judging import Judge
from zoo.query.names import Names


class Findings:
    """The phrases of `Pairs` here are the plan's columns, and after those one for each inquiry."""

    def __init__(self, model: Model, evidence: Evidence) -> None:
        self.model, self.evidence, self.entry = model, evidence, model.checkpoint.entry
        plan, starts, judge = evidence.plan, evidence.starts, Judge(self.entry, evidence)
        self.names = {
            number: Names(self.entry, evidence, number, judge)
            for number in range(len(evidence.passes))
            if not plan.raw and any(plan.labels[starts[number] : starts[number + 1]])
        }
        self.inquiries = dict(enumerate((inquiry for _, inquiry in plan.inquiries), len(plan.labels)))
        self.judged = {column: judge.answer(inquiry) for column, inquiry in self.inquiries.items()}
        self.askers = [*plan.labels, *((query,) for query, _ in plan.inquiries)]
        """For each column: the queries that it answers."""
        self.passes = np.array(
            [*evidence.pass_of(np.arange(len(plan.labels))), *(one.number for one in self.judged.values())]
        )
        """For each column: the pass that its boxes come from."""

    def best(self, threshold: float, top: int | None) -> tuple[Pairs, list[str]]:
        """Best first, with their labels. A pair is repeated for each query that it answers."""
        pairs = Pairs.join([*self._of_passes(threshold, top), *self._of_inquiries(threshold)]).best_first()
        copies = np.array([len(queries) for queries in self.askers])
        pairs = pairs[copies[pairs.phrases] > 0][:top]
        labels = [query for column in pairs.phrases for query in self.askers[column]][:top]
        return pairs[np.repeat(np.arange(len(pairs)), copies[pairs.phrases])[:top]], labels

    def _of_passes(self, threshold: float, top: int | None) -> Iterator[Pairs]:
        evidence = self.evidence
        for number, candidates in enumerate(evidence.passes):
            if evidence.plan.raw:
                pairs = self.model.raw_selection(candidates)
                pairs = replace(pairs, boxes=clip(pairs.boxes, evidence.size))[pairs.scores >= threshold]
            elif number in self.names:
                pairs = self.names[number].best(threshold, top)
            else:
                continue
            yield replace(pairs, phrases=pairs.phrases + evidence.starts[number])

    def _of_inquiries(self, threshold: float) -> Iterator[Pairs]:
        for _, columns in groupby(self.judged, self.askers.__getitem__):
            listed = [self.judged[n].pairs(n)[: self.inquiries[n].thing.limit] for n in columns]
            pairs = Pairs.join(listed).best_first()
            if len(listed) > 1:  # "cup or mug" may find one thing twice.
                pairs = pairs[non_maximum_suppression(pairs.boxes, self.entry.nms_iou)]
            yield pairs[pairs.scores >= threshold]
