"""Overlapping an iterator's work with that of its consumer."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")


def ahead(items: Generator[_Item, None, None]) -> Iterator[_Item]:
    """The same items. Another thread makes each one while the one before it is in use."""
    with closing(items), ThreadPoolExecutor(1, "zoo-ahead") as pool:
        coming = pool.submit(lambda: list(islice(items, 1)))
        while taken := coming.result():
            coming = pool.submit(lambda: list(islice(items, 1)))
            yield taken.pop()
