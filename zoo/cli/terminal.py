"""Results go to stdout, and everything else to stderr. Users' text is printed as text."""

import logging
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

_LOG_SECONDS = 15
_BAR_WIDTH = 20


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
def progress(
    total: int | None, done: int = 0, *, title: str = "", quiet_stdout: bool = False
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each image. `done` were finished by an earlier run.

    A terminal gets a bar. A log gets a line now and then, and so does a terminal that results scroll by on.
    `quiet_stdout` says that no results are printed meanwhile.
    """
    meter = Meter(total, done, title)
    several = total is None or total - done > 1
    if several and sys.stderr.isatty() and (quiet_stdout or not sys.stdout.isatty()):
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        def bar() -> Table:
            row = Table.grid(padding=(0, 2))
            row.add_row(ProgressBar(total, meter.done, width=_BAR_WIDTH), Text(str(meter), no_wrap=True))
            return row

        with Live(console=Console(stderr=True), transient=True, redirect_stdout=False, get_renderable=bar):
            yield meter.advance
    else:
        yield meter.advance_and_log


class Meter:
    """The rate and the time left. The first image is not timed, since the model warms up on it."""

    def __init__(
        self, total: int | None, done: int, title: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.total, self.done, self._title, self._clock = total, done, title, clock
        self._logged = self._first = self._last = clock()
        self._timed = -1

    def advance(self) -> None:
        self._last = self._clock()
        if self._timed < 0:
            self._logged = self._first = self._last
        self._timed += 1
        self.done += 1

    def advance_and_log(self) -> None:
        """The lines come further apart as a run goes on, so that a day's log stays short."""
        self.advance()
        pause = max(_LOG_SECONDS, (self._last - self._first) / 20)
        if self._last - self._logged >= pause and self.done != self.total:
            self._logged = self._last
            print(self, file=sys.stderr, flush=True)

    def __str__(self) -> str:
        text = f"{self.done:,}{'' if self.total is None else f' of {self.total:,}'} images"
        if self._timed > 0 and (seconds := (self._last - self._first) / self._timed) > 0:
            text += f", {1 / seconds:,.1f} a second" if seconds <= 1 else f", {seconds:.1f} s each"
            if self.total is not None:
                text += f", {timedelta(seconds=round(seconds * max(self.total - self.done, 0)))} left"
        return f"{printable(self._title)}: {text}" if self._title else text
