"""How each query was read, and why each box was kept or dropped."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from zoo.candidates import Candidates, Pairs
from zoo.query.findings import Findings
from zoo.query.names import Names

_WHOLE = "given to the model whole"
_MOST_DROPPED = 8


@dataclass(frozen=True)
class Verdict:
    box: tuple[float, ...]
    score: float
    noun_score: float
    """Before the conditions and rivals."""
    kept: bool
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Explanation:
    query: str
    reading: tuple[str, ...]
    verdicts: tuple[Verdict, ...]
    """The boxes that were kept, then the likeliest of those that were not."""

    def at(self, threshold: float) -> "Explanation":
        """As a higher threshold leaves it."""
        kept: list[Verdict] = []
        dropped: list[Verdict] = []
        for verdict in self.verdicts:
            if 0 < verdict.score < threshold:
                reasons = (*verdict.reasons, f"below the threshold of {threshold:g}")
                dropped.append(replace(verdict, kept=False, reasons=reasons))
            else:
                (kept if verdict.kept else dropped).append(verdict)
        least = max((verdict.noun_score for verdict in self.verdicts), default=0) / 10
        dropped.sort(key=lambda verdict: -verdict.noun_score)
        likely = [verdict for verdict in dropped if verdict.noun_score > least]
        return replace(self, verdicts=(*kept, *likely[:_MOST_DROPPED]))

    @classmethod
    def join(cls, parts: Sequence["Explanation"]) -> "Explanation":
        """Of a query that lists several things."""
        verdicts = sorted((v for part in parts for v in part.verdicts), key=lambda verdict: not verdict.kept)
        return cls(parts[0].query, tuple(line for part in parts for line in part.reading), tuple(verdicts))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [repr(self.query), *(f"  {line}" for line in self.reading)]
        for verdict in self.verdicts:
            box = [round(side) for side in verdict.box]
            state = "kept   " if verdict.kept else "dropped"
            lines.append(f"  {state} {verdict.score:.3f} {box}: {'; '.join(verdict.reasons)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Outcome:
    """What was returned for one query."""

    query: str
    rows: np.ndarray
    threshold: float


def explanations_of(
    findings: Findings, pairs: Pairs, labels: Sequence[str], threshold: float
) -> tuple[Explanation, ...]:
    """One for each query. `pairs` and `labels` are what is returned."""
    returned, asked_in = np.array(labels, object), defaultdict(list)
    for column, queries in enumerate(findings.askers):
        for query in queries:
            asked_in[query].append(column)

    def outcome(query: str, columns: list[int]) -> _Outcome:
        return _Outcome(query, pairs.rows[(returned == query) & np.isin(pairs.phrases, columns)], threshold)

    def explanation(query: str, columns: list[int]) -> Explanation:
        if columns[0] in findings.judged:
            return Explanation.join([_explain_inquiry(outcome(query, [n]), findings, n) for n in columns])
        if not findings.entry.family.gives_confidence:
            return Explanation(query, (_WHOLE,), ())
        number = findings.passes[columns[0]]
        within_pass = columns - findings.evidence.starts[number]
        return _explain_name(outcome(query, columns), findings.names[number], within_pass)

    return tuple(explanation(query, asked_in[query]) for query in findings.evidence.plan.queries)


def _explain_name(outcome: _Outcome, names: Names, columns: np.ndarray) -> Explanation:
    own = Candidates(names.candidates.boxes, names.candidates.scores[:, columns])
    floor = own.scores[outcome.rows].max(axis=1).min(initial=own.scores.max(initial=0)) / 2
    pairs = own.above(max(floor, 0)).without_duplicates(names.entry.nms_iou)
    pairs = replace(pairs, phrases=columns[pairs.phrases])
    chances, winners, rivals = names.chances(pairs), names.winners(pairs), names.ruled_out(pairs)

    def reasons(at: int) -> list[str]:
        said = [f"the model scores it {pairs.scores[at]:.2f}"]
        if winners[at] >= 0:
            said.append(f"{names.labels[winners[at]][0]!r} fits it better")
        return said + ([f"it is {str(rivals[at])!r}, which was ruled out"] if rivals[at] else [])

    found, chances = chances, np.where(rivals == "", chances, 0)
    verdicts = _verdicts(outcome, pairs.boxes, pairs.rows, found, chances, reasons, None)
    return Explanation(outcome.query, (_WHOLE,), verdicts).at(outcome.threshold)


def _explain_inquiry(outcome: _Outcome, findings: Findings, column: int) -> Explanation:
    inquiry, judged, max_iou = findings.inquiries[column], findings.judged[column], findings.entry.nms_iou

    def reasons(at: int) -> list[str]:
        said = [f"{judged.found[at]:.2f} as {inquiry.finders[-1]!r}"]
        for factor in judged.factors:
            share = factor.shares[at]
            remark = f" ({factor.remarks[at]})" if factor.remarks and share < 0.5 else ""
            said.append(f"x {share:.2f} for {factor.words!r}{remark}")
        return said

    limit = inquiry.thing.limit
    # A duplicate says nothing new, but a box that a rival took does.
    found = np.where(judged.distinct(max_iou) | np.isin(judged.rows, outcome.rows), judged.found, 0)
    verdicts = _verdicts(outcome, judged.boxes, judged.rows, found, judged.scores, reasons, limit)
    return Explanation(outcome.query, tuple(inquiry.thing.outline()), verdicts).at(outcome.threshold)


def _verdicts(
    outcome: _Outcome,
    boxes: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
    scores: np.ndarray,
    reasons: Callable[[int], list[str]],
    limit: int | None,
) -> tuple[Verdict, ...]:
    kept = np.isin(rows, outcome.rows)
    likely = [at for at in np.argsort(-found) if not kept[at] and found[at] > 0]
    verdicts = []
    for at in [*sorted(np.flatnonzero(kept), key=lambda at: -scores[at]), *likely[:_MOST_DROPPED]]:
        said = reasons(int(at))
        if not kept[at] and scores[at] > 0 and scores[at] >= outcome.threshold:
            asked_for_few = limit is not None and kept.sum() >= limit
            said.append(f"the query asks for {limit} at most" if asked_for_few else "not among the top")
        verdicts.append(
            Verdict(
                tuple(boxes[at].tolist()), float(scores[at]), float(found[at]), bool(kept[at]), tuple(said)
            )
        )
    return tuple(verdicts)
