"""From queries to the phrases that a model is given, in passes that fit its limits."""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo.catalogue import Entry
from zoo.errors import QueryError
from zoo.family import Ability, Scoring
from zoo.model import Limits, Model
from zoo.query.captions import noun_phrases, spans_of
from zoo.query.classes import select_classes
from zoo.query.passes import Caption, Pass, Question
from zoo.query.reading import plain, require_english
from zoo.query.words import words

MAX_QUERIES = 100_000


@dataclass(frozen=True)
class Plan:
    queries: tuple[str, ...]
    passes: tuple[Pass, ...]
    labels: tuple[tuple[str, ...], ...]
    """For each phrase, through all the passes: the queries that it answers."""
    raw: bool


def make_plan(model: Model, queries: tuple[str, ...], raw: bool) -> Plan:
    entry = model.checkpoint.entry
    if len(queries) > MAX_QUERIES:
        raise QueryError(f"{len(queries):,} queries are over the limit of {MAX_QUERIES:,}.")
    if Ability.FIXED_CLASSES in entry.abilities:
        labels = select_classes(queries, model.classes, entry)
        return Plan(queries or tuple(model.classes), (tuple(model.classes),), labels, raw)
    if not queries:
        require_fixed_classes(entry)

    askers: dict[str, list[str]] = {}
    lengths: dict[str, int] = {}
    for query in queries:
        phrase, length = _phrase(model, query, raw)
        askers.setdefault(phrase, []).append(query)
        lengths[phrase] = length
    # Sorted, the same queries in any order make the same passes.
    phrases = list(askers) if raw else sorted(askers)
    passes: list[tuple[str, ...]]
    if entry.family.scoring is Scoring.PER_PHRASE:
        passes = [(phrase,) for phrase in phrases]
    elif raw and model.limits.raw_in_one_pass:
        passes = [tuple(phrases)]
    else:
        passes = _fill_passes(phrases, lengths, model.limits)
    labels = tuple(tuple(sorted(askers[phrase])) for phrase in phrases)
    return Plan(queries, tuple(passes), labels, raw)


def require_fixed_classes(entry: Entry) -> None:
    """Only such a model can go without queries."""
    if Ability.FIXED_CLASSES not in entry.abilities:
        raise QueryError(f'{entry.name} finds what you name. Give at least one query, such as "red car".')


def plan_caption(model: Model, caption: str, phrases: Sequence[str], raw: bool) -> Plan:
    _first_that_fits(model, caption, [caption])
    if not (spans := spans_of(caption, phrases) if phrases else noun_phrases(caption)):
        raise QueryError(f"Nothing in the caption {caption!r} reads as the name of a thing.")
    labels = tuple((caption[start:end],) for start, end in spans)
    return Plan(
        tuple(dict.fromkeys(label for (label,) in labels)), (Caption(caption, tuple(spans)),), labels, raw
    )


def plan_question(model: Model, question: str, raw: bool) -> Plan:
    text, _ = _first_that_fits(model, question, [question if raw else " ".join(question.split())])
    return Plan((question,), (Question(text),), ((question,),), raw)


def worded(phrase: str, prompt: str) -> str:
    """The phrase inside a checkpoint's prompt, with one article at most."""
    before, after = prompt.split("{}")
    if f" {before}".endswith(" a ") and phrase.split()[0] in words("determiners"):
        before = before.removesuffix("a ")
    return before + phrase + after


def _phrase(model: Model, query: str, raw: bool) -> tuple[str, int]:
    if raw:
        return _first_that_fits(model, query, [model.raw_phrase(query)])
    # A long query goes without the prompt sooner than not at all.
    return _first_that_fits(model, query, [worded(plain(query), model.checkpoint.entry.prompt), plain(query)])


def _first_that_fits(model: Model, query: str, wordings: Sequence[str]) -> tuple[str, int]:
    entry, limit = model.checkpoint.entry, model.limits.tokens_per_query
    if entry.family.english_only:
        require_english(query, entry.name)
    for phrase in wordings:
        length = _count_tokens(model, phrase)
        if limit is None or length <= limit:
            return phrase, length
    shown = query if len(query) <= 60 else f"{query[:57]}..."
    raise QueryError(f"The query {shown!r} is {length} tokens long, and {entry.name} has a limit of {limit}.")


def _count_tokens(model: Model, phrase: str) -> int:
    if model.tokenizer is None:
        return 0
    encoding = model.tokenizer.encode(phrase, add_special_tokens=False)
    unknown = getattr(model.tokenizer.model, "unk_token", None)
    if unknown in encoding.tokens:
        start, end = encoding.offsets[encoding.tokens.index(unknown)]
        name = model.checkpoint.entry.name
        raise QueryError(f"{name} reads English, and cannot read {phrase[start:end]!r} in {phrase!r}.")
    return len(encoding.ids)


def _fill_passes(phrases: Sequence[str], lengths: dict[str, int], limits: Limits) -> list[tuple[str, ...]]:
    passes: list[list[str]] = [[]]
    used = 0
    for phrase in phrases:
        cost = lengths[phrase] + 1
        too_long = limits.tokens_per_pass is not None and used + cost > limits.tokens_per_pass
        if passes[-1] and (too_long or len(passes[-1]) == limits.queries_per_pass):
            passes.append([])
            used = 0
        passes[-1].append(phrase)
        used += cost
    return [tuple(phrases) for phrases in passes]
