"""Long jobs: spreading them over the cores, and reporting how far they are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from babelens.machine import cores

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the steps done, and their total where it is known."""


def quiet(stage: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def in_parallel(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map` on threads, in order, reading only a little ahead so that memory stays bounded."""
    workers = workers or cores()
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def tracked(items: Iterable[T], stage: str, total: int | None, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items, 1):
        progress(stage, done, total)
        yield item
