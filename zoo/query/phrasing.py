"""Wording a phrase for a model, within its limit of tokens."""

from collections.abc import Sequence

from zoo.errors import QueryError
from zoo.model import Model
from zoo.query.reading import plain, require_english
from zoo.query.words import words


def worded(phrase: str, prompt: str) -> str:
    """The phrase inside a checkpoint's prompt, with one article at most."""
    before, after = prompt.split("{}")
    if f" {before}".endswith(" a ") and phrase.split()[0] in words("determiners"):
        before = before.removesuffix("a ")
    return before + phrase + after


def phrase_for(model: Model, query: str, raw: bool) -> tuple[str, int]:
    """The phrase, and its length in tokens."""
    if raw:
        return first_that_fits(model, query, [model.raw_phrase(query)], cut=model.limits.raw_cuts_queries)
    # A long query goes without the prompt sooner than not at all.
    return first_that_fits(model, query, [worded(plain(query), model.checkpoint.entry.prompt), plain(query)])


def fits(model: Model, phrase: str) -> bool:
    limit = model.limits.tokens_per_query
    return limit is None or _count_tokens(model, phrase) <= limit


def first_that_fits(model: Model, query: str, wordings: Sequence[str], cut: bool = False) -> tuple[str, int]:
    entry, limit = model.checkpoint.entry, model.limits.tokens_per_query
    if entry.family.english_only:
        require_english(query, entry.name)
    for phrase in wordings:
        length = _count_tokens(model, phrase)
        if cut or limit is None or length <= limit:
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
