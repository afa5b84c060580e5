"""Choosing among a data set's splits."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo.errors import UsageError

_SAME = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}


@dataclass(frozen=True)
class Wanted:
    """What the caller of `read_dataset` asked for."""

    split: str | None = None
    prefer: Sequence[str] = ()
    images: Path | None = None

    def choose(self, path: Path, splits: Collection[str]) -> str | None:
        """None stands for the whole data set."""
        if self.split is None:
            return next((found[0] for name in self.prefer if len(found := matching(name, splits)) == 1), None)
        if len(found := self.all_matching(path, splits)) > 1:
            raise UsageError(f"In {path}, the split {self.split!r} could be any of {', '.join(found)}.")
        return found[0]

    def all_matching(self, path: Path, splits: Collection[str]) -> list[str]:
        if found := matching(self.split or "", splits):
            return found
        raise self.missing(path, splits)

    def missing(self, path: Path, splits: Collection[str]) -> UsageError:
        others = f"It has {', '.join(splits)}." if splits else "It has no splits."
        return UsageError(f"{path} has no split {self.split!r}. {others}")


def matching(name: str, splits: Collection[str]) -> list[str]:
    """The split of that name, or else those with it among their words: "val" finds "instances_val2017"."""
    if name in splits:
        return [name]
    wanted = _words(name)
    found = [split for split in splits if wanted and wanted <= _words(split)]
    return [split for split in found if _words(split) == wanted] or found


def is_usual(name: str) -> bool:
    return bool(_words(name) & {"train", "val", "test", "trainval"})


def _words(name: str) -> set[str]:
    return {_SAME.get(word, word) for word in re.findall(r"(?:[^\W\d_]|\+)+|\d+", name.casefold())}
