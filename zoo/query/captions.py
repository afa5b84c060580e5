"""Finding the phrases of a caption that name things, as spans of whole words."""

import re
from collections.abc import Sequence

from zoo.errors import QueryError
from zoo.query.words import meanings, words

Span = tuple[int, int]
"""The first character, and one past the last."""

# A word, which may hold hyphens, apostrophes or a decimal point; or else one mark of punctuation.
_TOKEN = re.compile(r"(?P<word>\b(?:St|Mr|Mrs|Dr)\.|\w+(?:(?:[-'\u2019]|(?<=\d)[.,](?=\d))\w+)*)|\S")


def noun_phrases(caption: str) -> list[Span]:
    """Runs of words between punctuation, linking words and verbs: "A small cup", "a red saucer"."""
    tokens = list(_TOKEN.finditer(caption))
    texts = [token[0].lower() if token["word"] else "" for token in tokens]
    runs: list[list[int]] = [[]]
    for number, word in enumerate(texts):
        before = [texts[earlier] for earlier in runs[-1]]
        following = texts[number + 1] if number + 1 < len(texts) else ""
        if _joins_colours(tokens[number][0].lower(), before, following):
            runs[-1].append(number)
        elif not word or word in words("links") or is_verb(word, before, following):
            runs.append([])
        elif word in words("determiners") and _has_name(before):
            runs.append([number])
        else:
            runs[-1].append(number)
    return [
        (tokens[run[0]].start(), tokens[run[-1]].end())
        for run in runs
        if any(_has_name([texts[number]]) and texts[number] not in words("places") for number in run)
    ]


def spans_of(caption: str, phrases: Sequence[str]) -> list[Span]:
    """Every place where one of the phrases stands in the caption as whole words, whatever the case."""
    spans: set[Span] = set()
    for phrase in phrases:
        pattern = r"(?<!\w)" + r"\s+".join(map(re.escape, phrase.split())) + r"(?!\w)"
        if not (found := [match.span() for match in re.finditer(pattern, caption, re.IGNORECASE)]):
            raise QueryError(f"With a caption, queries name its phrases, and {phrase!r} is not in it.")
        spans.update(found)
    return sorted(spans)


def _has_name(run: Sequence[str]) -> bool:
    return any(word not in words("determiners") for word in run)


def _joins_colours(token: str, before: Sequence[str], following: str) -> bool:
    """As in "a black and white dog"."""
    return token in ("and", ",") and bool(before) and {before[-1], following} <= meanings("colour").keys()


def is_verb(word: str, before: Sequence[str], following: str) -> bool:
    singular = word.removesuffix("s")
    if singular in words("nouns") and following not in words("determiners"):
        return False
    if before and f"{before[-1]} {singular}" in words("compounds"):
        return False
    stems = {word, singular, word.removesuffix("es"), re.sub("ies$", "y", word)}
    participle = (word.endswith(("ing", "ed")) and len(word) > 4) or word in words("past_verbs")
    ends_clause = not following or following in words("links") or following in words("determiners")
    if not _has_name(before):
        # "is holding a cup" and "and eats the cake", but not "a dining table" or "the drinks".
        takes_object = following in words("determiners")
        return not before and (ends_clause if participle else takes_object and bool(stems & words("verbs")))
    if before[-1] in meanings("colour"):
        return False  # "a gold watch", "a white striped shirt".
    if participle:
        # "a man riding a horse" and "a man wearing glasses", but not "a large parking lot".
        base = re.sub("(ing|ed)$", "", word)
        return (
            ends_clause or word in words("past_verbs") or bool({base, base + "e", base[:-1]} & words("verbs"))
        )
    # A verb agrees with its subject: "a dog runs" and "dogs run", but not "a dog run".
    plural_subject = before[-1].endswith("s") or before[-1] in ("people", "men", "women", "children")
    agrees = word.endswith("s") != plural_subject
    return agrees and (bool(stems & words("verbs")) or following in words("determiners"))
