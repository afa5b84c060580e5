"""From queries to the phrases that a model is given, in passes that fit its limits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from zoo.catalogue import Entry
from zoo.errors import QueryError
from zoo.family import Ability, Scoring
from zoo.model import Model
from zoo.query.calibrating import ANYTHING
from zoo.query.captions import noun_phrases, spans_of
from zoo.query.classes import ClassNames
from zoo.query.form import Thing
from zoo.query.grammar import read
from zoo.query.inquiry import Inquiry, inquire
from zoo.query.packing import Packing
from zoo.query.passes import Caption, Pass, Phrases, Question
from zoo.query.phrasing import first_that_fits, fits, phrase_for
from zoo.query.reading import plain, require_english

MAX_QUERIES = 100_000

Inquiries = Sequence[tuple[str, Inquiry]]
"""Each with its query, which may have several."""


@dataclass(frozen=True)
class Plan:
    """A column is one phrase of one pass, numbered through all the passes."""

    queries: tuple[str, ...]
    passes: tuple[Pass, ...]
    labels: tuple[tuple[str, ...], ...]
    """For each column: the queries that it answers by itself."""
    raw: bool
    inquiries: Inquiries = ()
    """For the other queries, which have conditions to be judged."""
    rivals: Inquiries = ()
    """What the user does not want."""
    columns: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Of each phrase of the inquiries. A name may stand for several classes."""
    contests: Mapping[Phrases, Sequence[int]] = field(default_factory=dict)
    fixed_boxes: bool = False
    """Every pass has the same boxes."""


def make_plan(model: Model, queries: tuple[str, ...], raw: bool, rivals: tuple[str, ...] = ()) -> Plan:
    entry = model.checkpoint.entry
    if len(queries) + len(rivals) > MAX_QUERIES:
        raise QueryError(f"{len(queries) + len(rivals):,} queries are over the limit of {MAX_QUERIES:,}.")
    if rivals and raw:
        raise QueryError("Rivals are no part of the authors' protocol. Leave out --not or --raw.")
    if rivals and not entry.family.gives_confidence:
        raise QueryError(f"{entry.name} gives no confidence, so it cannot weigh a query against a rival.")
    for phrase in {*map(plain, rivals)} & {*map(plain, queries)}:
        raise QueryError(f"{phrase!r} is both asked for and ruled out.")
    if Ability.FIXED_CLASSES in entry.abilities:
        return _plan_classes(model, queries, raw, rivals)
    if not queries:
        require_fixed_classes(entry)
    return _plan_phrases(model, queries, raw, rivals)


def require_fixed_classes(entry: Entry) -> None:
    """Only such a model can go without queries."""
    if Ability.FIXED_CLASSES not in entry.abilities:
        raise QueryError(f'{entry.name} finds what you name. Give at least one query, such as "red car".')


def plan_caption(model: Model, caption: str, phrases: Sequence[str], raw: bool) -> Plan:
    first_that_fits(model, caption, [caption])
    if not (spans := spans_of(caption, phrases) if phrases else noun_phrases(caption)):
        raise QueryError(f"Nothing in the caption {caption!r} reads as the name of a thing.")
    labels = tuple((caption[start:end],) for start, end in spans)
    return Plan(
        tuple(dict.fromkeys(label for (label,) in labels)), (Caption(caption, tuple(spans)),), labels, raw
    )


def plan_question(model: Model, question: str, raw: bool) -> Plan:
    text, _ = first_that_fits(model, question, [question if raw else " ".join(question.split())])
    return Plan((question,), (Question(text),), ((question,),), raw)


def _plan_classes(model: Model, queries: tuple[str, ...], raw: bool, rivals: tuple[str, ...]) -> Plan:
    entry, classes = model.checkpoint.entry, tuple(model.classes)
    if not queries and not rivals:
        return Plan(classes, (classes,), tuple((name,) for name in classes), raw)
    names, queries = ClassNames(classes, entry), queries or classes
    things = {query: thing for query in queries if not raw and (thing := names.read(query))}
    labels = names.askers([query for query in queries if query not in things])
    inquiries = _inquiries(things, entry, None)
    unwanted = _inquiries({rival: names.read(rival) or _whole(rival) for rival in rivals}, entry, None)
    columns = {noun: names[noun] for noun in _main_phrases(inquiry for _, inquiry in (*inquiries, *unwanted))}
    return Plan(queries, (classes,), labels, raw, inquiries, unwanted, columns)


def _plan_phrases(model: Model, queries: tuple[str, ...], raw: bool, rivals: tuple[str, ...]) -> Plan:
    entry, scoring = model.checkpoint.entry, model.checkpoint.entry.family.scoring
    things = {query: thing for query in queries if not raw and (thing := _read(query, entry))}
    fitting = partial(fits, model)
    inquiries = _inquiries(things, entry, fitting)
    unwanted = _inquiries({rival: _read(rival, entry) or _whole(rival) for rival in rivals}, entry, fitting)
    judged = [inquiry for _, inquiry in (*inquiries, *unwanted)]
    whole, main = [query for query in queries if query not in things], _main_phrases(judged)
    if not raw and entry.calibration and entry.calibration.vagueness:
        main.append(ANYTHING)
    checks = (check for inquiry in judged for part in inquiry.family() for check in part.checks)
    contests = sorted({check.contest.phrases for check in checks if check.contest})
    contested = sorted({text for contest in contests for text in contest})
    sized = {text: phrase_for(model, text, raw) for text in (*whole, *main, *contested)}
    phrase = {text: worded for text, (worded, _) in sized.items()}
    packing = Packing(model.limits, scoring, dict(sized.values()), raw)
    passes, column, contest_columns = packing.arrange(
        [phrase[text] for text in (*whole, *main)], [[phrase[text] for text in group] for group in contests]
    )
    labels: list[list[str]] = [[] for asked in passes for _ in asked]
    for query in sorted(whole):
        labels[column[phrase[query]]].append(query)
    return Plan(
        queries,
        passes,
        tuple(map(tuple, labels)),
        raw,
        inquiries,
        unwanted,
        columns={text: [column[phrase[text]]] for text in main},
        contests=dict(zip(contests, contest_columns, strict=True)),
        fixed_boxes=scoring is Scoring.INDEPENDENT,
    )


def _read(query: str, entry: Entry) -> list[Thing]:
    if entry.family.english_only:
        require_english(query, entry.name)
    things = read(query)  # For every model, since it refuses a query that only says what to leave out.
    return [] if entry.whole_expressions else things


def _whole(phrase: str) -> list[Thing]:
    return [Thing(noun=plain(phrase), name=plain(phrase))]


def _inquiries(
    things: Mapping[str, list[Thing]], entry: Entry, fitting: Callable[[str], bool] | None
) -> Inquiries:
    return [
        (query, inquire(thing, entry.judging, fitting)) for query in sorted(things) for thing in things[query]
    ]


def _main_phrases(inquiries: Iterable[Inquiry]) -> list[str]:
    parts = (part for inquiry in inquiries for part in inquiry.family())
    return sorted({phrase for part in parts for phrase in (*part.finders, *part.wordings)})
