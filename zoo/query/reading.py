"""Queries as users type and store them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from zoo.errors import QueryError, ZooError, brief

Queries = str | Iterable[str] | None

_END_OF_LATIN = 0x250
_SURROGATE = re.compile("[\ud800-\udfff]")


def distinct(queries: Queries) -> tuple[str, ...]:
    """The queries in order, each once. One string is one query."""
    listed = [queries] if isinstance(queries, str) else list(() if queries is None else queries)
    for query in listed:
        if not isinstance(query, str):
            raise QueryError(f"A query is a string, not {type(query).__name__}: {query!r}.")
        if _SURROGATE.search(query):
            raise QueryError(f"The query {query!a} is not valid Unicode.")
        if not any(map(_is_content, query)):
            raise QueryError(f'The query {query!r} has no words. Say what to look for, such as "red car".')
    return tuple(dict.fromkeys(map(str, listed)))


def read_query_file(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:  # UTF-16 without its mark is also valid UTF-8.
            raise UnicodeError
    except UnicodeError as error:
        raise ZooError(f"{path} is not UTF-8 text. Save it as UTF-8, with one query per line.") from error
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {brief(error)}.") from error
    try:
        rows = list(_rows(text, is_csv=path.suffix.lower() == ".csv"))
    except csv.Error as error:
        raise QueryError(f"Cannot read {path} as CSV: {error}.") from error
    queries = []
    for number, cells in enumerate(rows, 1):
        if len(filled := [cell.strip() for cell in cells if cell.strip().strip(",;")]) > 1:
            raise QueryError(f"Row {number} of {path} has {len(filled)} columns. Keep one query per line.")
        queries += filled
    if not queries:
        raise QueryError(f"{path} holds no queries.")
    return queries


def _rows(text: str, *, is_csv: bool) -> Iterator[list[str]]:
    """A spreadsheet quotes a cell that has a comma, and fills a row with the separators of empty cells."""
    if is_csv:
        lines = text.splitlines(keepends=True)
        rows = csv.reader((line for line in lines if not line.startswith("sep=")), strict=True)
        yield from ([cell.rstrip("; ") for cell in cells] for cells in rows)
        return
    for line in text.splitlines():
        try:
            yield next(csv.reader([line.strip()], delimiter="\t", strict=True))
        except csv.Error:  # The quotes are the query's own, as in '"no parking" sign'.
            yield [line]


def plain(query: str) -> str:
    """The query without what does not change its meaning: case, spacing, quotes and a final stop."""
    text = unicodedata.normalize("NFKC", query).replace("\u2019", "'").replace("_", " ")
    text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(text.lower().split()).lstrip(' "\u201c').rstrip(' "\u201d.,;:!?')


def require_english(query: str, model: str) -> None:
    for character in query:
        latin = ord(character) < _END_OF_LATIN or "LATIN" in unicodedata.name(character, "")
        if _is_content(character) and not latin and character != "\u2122":
            raise QueryError(f"{model} reads English, and cannot read {character!r} in the query {query!r}.")


def _is_content(character: str) -> bool:
    return character.isalnum() or unicodedata.category(character) == "So"  # "So" holds the emoji.
