"""Results go to stdout, and everything else to stderr. Users' text is printed as text."""

import logging
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def printable(text: object) -> str:
    """A file name or query may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))


def print_error(error: object) -> None:
    print(f"Error: {printable(error)}", file=sys.stderr)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def table(rows: Sequence[Sequence[object]], *, right: Collection[int] = (), indent: str = "") -> str:
    """Aligned columns. Those numbered in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [(str.rjust if n in right else str.ljust)(cell, widths[n]) for n, cell in enumerate(row)]
        for row in cells
    )
    return "\n".join((indent + "  ".join(row)).rstrip() for row in aligned)


def fields(pairs: Sequence[tuple[str, object]]) -> str:
    """Names and values, wrapped to the terminal. A field whose value is None is left out."""
    margin = max(len(name) for name, _ in pairs) + 2
    width = max(shutil.get_terminal_size((110, 24)).columns, margin + 30)
    return "\n".join(
        textwrap.fill(
            name.ljust(margin) + printable(value),
            width,
            subsequent_indent=" " * margin,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for name, value in pairs
        if value is not None
    )


@contextmanager
def progress(total: int) -> Iterator[Any]:
    """Yield a function to call after each item. A bar shows when a terminal has no results to show."""
    if total < 2 or not sys.stderr.isatty() or sys.stdout.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
