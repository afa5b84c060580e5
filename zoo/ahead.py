"""Overlapping an iterator's work with that of its consumer."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

from zoo.errors import ImageError
from zoo.sources import ImageInput, Source

_Item = TypeVar("_Item")


def ahead(items: Generator[_Item, None, None]) -> Iterator[_Item]:
    """The same items. Another thread makes each one while the one before it is in use."""
    with closing(items), ThreadPoolExecutor(1, "zoo-ahead") as pool:
        coming = pool.submit(lambda: list(islice(items, 1)))
        while taken := coming.result():
            coming = pool.submit(lambda: list(islice(items, 1)))
            yield taken.pop()


def loaded_ahead(
    images: Iterable[ImageInput], load: Callable[[Source], _Item], batch_size: int
) -> Iterator[Future[_Item]]:
    """Threads load two batches ahead. An error waits for its turn, also that of a video that breaks off."""
    waiting: deque[Future[_Item]] = deque()
    pool = ThreadPoolExecutor(min(batch_size + 1, os.cpu_count() or 1), "zoo-decode")
    remaining = iter(images)
    try:
        while True:
            try:
                waiting.append(pool.submit(load, Source.of(next(remaining))))
            except ImageError as error:
                waiting.append(Future())
                waiting[-1].set_exception(error)
            except StopIteration:
                break
            if len(waiting) > 2 * batch_size:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
