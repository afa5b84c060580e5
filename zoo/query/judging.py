"""Judging a thing's boxes: each starts with its noun's score, and keeps a share of it for each condition.

Nothing here depends on the caller's threshold, so a higher one only ever selects from the same answer.
"""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from zoo.boxes import iou, non_maximum_suppression
from zoo.candidates import Pairs
from zoo.catalogue import Entry
from zoo.query.calibrating import chance, logit, sigmoid
from zoo.query.colours import colours_lacking
from zoo.query.evidence import Evidence
from zoo.query.form import Attribute, Position, Relation, Size
from zoo.query.inquiry import Check, Contest, Inquiry
from zoo.query.ordering import position_fit, size_fit
from zoo.query.relations import between, first_by_distance, relation_fit
from zoo.query.words import meanings

_FEWEST_BOXES, _MOST_BOXES, _MOST_OTHERS = 48, 1000, 64
_SAME_BOX = 0.5
# Until the conditions have spoken, a box around two things must not suppress the box of one of them.
_LOOSE_IOU = 0.75
# What a box keeps when geometry speaks against it. The model may have missed the other thing of a relation.
_LEFT_BY_RELATION, _LEFT_BY_POSITION = 0.12, 0.01
_NEIGHBOUR_HANDICAP = 0.8
_BY_DISTANCE = ("nearest", "farthest")

_Others = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Factor:
    """The share of its score that each box keeps for one condition."""

    words: str
    shares: np.ndarray
    remarks: list[str] | None = None
    """For each box: why, if it keeps little."""


@dataclass
class Judged:
    number: int
    """Of the pass that the boxes come from."""
    rows: np.ndarray
    boxes: np.ndarray
    given: np.ndarray
    """The model's own scores."""
    found: np.ndarray
    """The scores before any condition."""
    allowed: np.ndarray
    """False for a duplicate, and where the user's own rival takes the box."""
    factors: list[Factor] = field(default_factory=list)

    @property
    def scores(self) -> np.ndarray:
        shares = np.prod([factor.shares for factor in self.factors], axis=0)
        return np.minimum(self.found * shares, 1).astype(np.float32)

    def pairs(self, column: int) -> Pairs:
        """The allowed ones, best first."""
        return Pairs(self.boxes, self.scores, np.full(len(self.rows), column), self.rows)[
            self.allowed
        ].best_first()

    def distinct(self, max_iou: float) -> np.ndarray:
        order, alive = np.argsort(-self.scores, kind="stable"), np.zeros(len(self.rows), bool)
        alive[order] = non_maximum_suppression(self.boxes[order], max_iou)
        return alive


class _Turn(Enum):
    LOOKS, RELATION, ORDER = range(3)

    @classmethod
    def of(cls, check: Check) -> "_Turn":
        if isinstance(check.condition, Relation):
            return cls.ORDER if check.condition.kind in _BY_DISTANCE else cls.RELATION
        return cls.ORDER if isinstance(check.condition, Position | Size) else cls.LOOKS


class Judge:
    def __init__(self, entry: Entry, evidence: Evidence) -> None:
        self.entry, self.evidence = entry, evidence
        self.rivals = [(phrase, rival.thing, self._judge(rival)) for phrase, rival in evidence.plan.rivals]

    def answer(self, inquiry: Inquiry) -> Judged:
        return self._judge(inquiry, against_rivals=bool(self.rivals))

    def ruled_out(self, boxes: np.ndarray, given: np.ndarray, nouns: np.ndarray | str) -> np.ndarray:
        """For each box: the user's rival that takes it, or an empty string."""
        takers = np.full(len(boxes), "", object)
        for phrase, thing, rival in self.rivals:
            holds = rival.scores >= rival.found / 2
            # "red car" takes a box from "car" by being red, whichever phrase scores higher.
            narrows = np.asarray(nouns == thing.noun).reshape(-1, 1)
            stronger = rival.given > np.where(narrows, given[:, None] / 2, given[:, None])
            takers[((iou(boxes, rival.boxes) > _SAME_BOX) & holds & stronger).any(axis=1)] = phrase
        return takers

    def _judge(self, inquiry: Inquiry, *, against_rivals: bool = False) -> Judged:
        judged = self._find(inquiry)
        if not len(judged.rows):
            return judged
        if against_rivals:
            takers = self.ruled_out(judged.boxes, judged.given, inquiry.thing.noun)
            judged.allowed = takers == ""
            judged.factors.append(
                Factor(
                    "not ruled out", judged.allowed.astype(float), [f"it is {taker!r}" for taker in takers]
                )
            )
        # An order counts only the things that meet the other conditions: the second red car.
        for turn in _Turn:
            if turn is _Turn.ORDER:
                judged.factors += [self._wording(wording, judged) for wording in inquiry.wordings]
            for check in inquiry.checks:
                if _Turn.of(check) is turn and (factor := self._check(check, inquiry, judged)):
                    judged.factors.append(factor)
        judged.allowed &= judged.distinct(self.entry.nms_iou)
        return judged

    def _find(self, inquiry: Inquiry) -> Judged:
        evidence, entry = self.evidence, self.entry
        finders = [column for phrase in inquiry.finders for column in evidence.plan.columns[phrase]]
        number = int(evidence.pass_of(finders[0]))
        rows, boxes = np.flatnonzero(evidence.visible(number)), evidence.boxes[number]
        given = evidence.scores(finders, number, rows).max(axis=1)
        found = chance(
            entry.calibration, given, best=given.max(initial=0), **evidence.circumstances(number, rows)
        )
        count = np.clip(np.count_nonzero(found >= entry.threshold / 10), _FEWEST_BOXES, _MOST_BOXES)
        best = np.argsort(-found, kind="stable")[:count]
        best = best[non_maximum_suppression(boxes[rows[best]], max(entry.nms_iou, _LOOSE_IOU))]
        return Judged(
            number, rows[best], boxes[rows[best]], given[best], found[best], np.ones(len(best), bool)
        )

    def _wording(self, wording: str, judged: Judged) -> Factor:
        """Beside the likely box that it suits best, since long phrases score lower all round."""
        scores = self.evidence.scores(self.evidence.plan.columns[wording], judged.number, judged.rows)[:, 0]
        gain = logit(scores) - logit(judged.given)
        shortfall = np.maximum(gain[judged.scores >= judged.scores.max() / 2].max() - gain, 0)
        return Factor(wording, np.exp(-self.entry.judging.wording * shortfall))

    def _check(self, check: Check, inquiry: Inquiry, judged: Judged) -> Factor | None:
        condition, thing, size = check.condition, inquiry.thing, self.evidence.size
        if isinstance(condition, Attribute) and check.contest:
            return self._attribute(condition, check.contest, inquiry, judged)
        # What would be reported counts as there. If nothing would, the likeliest boxes do.
        level = min(self.entry.threshold, judged.scores.max() / 2)
        present = _sureness(judged.scores, level, 4) * judged.distinct(self.entry.nms_iou)
        words, left, remarks = condition.words, _LEFT_BY_RELATION, None
        if isinstance(condition, Position):
            places = thing.count or (None if thing.plural and not condition.rank else 1)
            fit, left = position_fit(condition, judged.boxes, present, size, places), _LEFT_BY_POSITION
        elif isinstance(condition, Size):
            fit = size_fit(condition.direction, judged.boxes, present, size)
        elif isinstance(condition, Relation):
            groups = [self._others(other) for other in check.others]
            fit = self._relation(condition, groups, judged, present)
            if not any((sure > 0.5).any() for _, sure in groups):
                remarks = [f"no {condition.others[0].name} was found"] * len(fit)
            words += " " + ", ".join(other.name for other in condition.others)
        elif check.contest:
            fit = self._description(check.contest, judged, present)
        else:
            return None  # The wordings have judged it.
        if condition.negated:
            words, fit = f"not {words}", 1 - fit
        return Factor(words, left + fit * (1 - left), remarks)

    def _contest(self, contest: Contest, judged: Judged) -> tuple[np.ndarray, np.ndarray]:
        """The logits of the asked phrases and of their rivals, at each box."""
        columns = dict(zip(contest.phrases, self.evidence.plan.contests[contest.phrases], strict=True))
        wanted = [columns[phrase] for phrase in (*contest.asked, *contest.rivals)]
        logits = logit(self.evidence.scores(wanted, judged.number, judged.rows))
        return logits[:, : len(contest.asked)], logits[:, len(contest.asked) :]

    def _attribute(
        self, attribute: Attribute, contest: Contest, inquiry: Inquiry, judged: Judged
    ) -> Factor | None:
        if not contest.rivals:
            return None
        (asked, rivals), judging = self._contest(contest, judged), self.entry.judging
        if attribute.kind == "colour" and self.evidence.swatch:
            lacking = colours_lacking(self.evidence.swatch, judged.boxes, self.evidence.size)
            groups = [meanings("colour")[value] for value in attribute.values]
            asked = asked - judging.pixels * np.column_stack([lacking[name] for name in groups])
            rivals = rivals - judging.pixels * np.column_stack(
                [lacking[name] for name in contest.rival_names]
            )
        own = asked.max(axis=1) if attribute.either else asked.mean(axis=1)
        if len(inquiry.finders) > 1 and not attribute.negated:
            columns = [self.evidence.plan.columns[phrase][0] for phrase in inquiry.finders]
            named, bare = logit(self.evidence.scores(columns, judged.number, judged.rows)).T
            own = own + judging.naming * (named - bare)
        rivals = rivals - _NEIGHBOUR_HANDICAP * np.array(contest.near)
        lead, before = own - rivals.max(axis=1), np.maximum(judged.scores, 1e-7)
        if attribute.negated:
            return Factor(f"not {attribute.words}", sigmoid((judging.denial - lead) * judging.sharpness))
        raised = sigmoid(logit(before) + judging.support * lead.clip(0, 1)) / before
        shares = sigmoid((judging.tolerance + lead) * judging.sharpness) * raised
        remarks = [f"{contest.rival_names[best]} fits better" for best in rivals.argmax(axis=1)]
        return Factor(attribute.words, shares, remarks)

    def _description(self, contest: Contest, judged: Judged, present: np.ndarray) -> np.ndarray:
        """With no rivals to lose to, it is held to fit the boxes that it raises well above the rest."""
        described, bare = self._contest(contest, judged)
        gain, judging = (described - bare)[:, 0], self.entry.judging
        usual = np.average(gain, weights=present + 1e-9)
        return sigmoid((gain - usual - judging.tolerance / 2) * judging.sharpness)

    def _relation(
        self, relation: Relation, groups: list[_Others], judged: Judged, present: np.ndarray
    ) -> np.ndarray:
        boxes, sure = (np.concatenate(parts) for parts in zip(*groups, strict=True))
        if not len(boxes):
            return np.zeros(len(judged.rows))
        if relation.kind == "between":
            (first, first_sure), (second, second_sure) = groups[0], groups[-1]
            fits = between(judged.boxes, first, second) * first_sure[:, None] * second_sure
            return fits.max(axis=(1, 2), initial=0)
        if relation.kind in _BY_DISTANCE:
            likely, nearest = boxes[sure >= sure.max() / 2], relation.kind == "nearest"
            return first_by_distance(judged.boxes, present, likely, nearest=nearest) * sure.max()
        fits, count = (
            relation_fit(relation.kind, judged.boxes, present, boxes) * sure,
            relation.others[0].count or 1,
        )
        return np.sort(np.pad(fits, ((0, 0), (count, 0))), axis=1)[:, -count]

    def _others(self, inquiry: Inquiry) -> _Others:
        """Their boxes, and how surely each is there. The query vouches for them, so a lower score will do."""
        judged, thing = self._judge(inquiry), inquiry.thing
        scores = judged.scores * judged.allowed
        singled_out = thing.limit if any(isinstance(c, Position) for c in thing.conditions) else None
        best = np.argsort(-scores, kind="stable")[: min(singled_out or _MOST_OTHERS, _MOST_OTHERS)]
        return judged.boxes[best], _sureness(scores[best], self.entry.threshold * 0.6, 3)


def _sureness(scores: np.ndarray, level: float, steepness: float) -> np.ndarray:
    """Near 1 above the level, and near 0 below it."""
    return sigmoid(steepness * np.log(np.maximum(scores, 1e-12) / max(level, 1e-12)))
