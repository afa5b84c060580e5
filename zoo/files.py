"""Writing files so that a reader, or a kill, never meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def size_of(folder: Path) -> int:
    """Bytes in a folder. A file that several links lead to counts once."""
    return sum(
        file.stat().st_size for file in {path.resolve() for path in folder.rglob("*") if path.is_file()}
    )
