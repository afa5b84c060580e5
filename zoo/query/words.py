"""The word lists of `words.toml`."""

import tomllib
from functools import cache
from pathlib import Path


@cache
def words(kind: str) -> frozenset[str]:
    listed = _lists()[kind]
    return frozenset(listed.split() if isinstance(listed, str) else listed)


@cache
def _lists() -> dict[str, str | list[str]]:
    return tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
