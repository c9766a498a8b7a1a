"""Long jobs: spreading them over the cores, and reporting how far they are."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cached_property
from itertools import islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController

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


def in_parallel(
    function: Callable[[T], R],
    items: Iterable[T],
    workers: int | None = None,
    abandoned: threading.Event | None = None,
) -> Generator[R, None, None]:
    """`map` on threads, in order, reading only a little ahead so that memory stays bounded.

    However it ends, it waits for the calls under way. It first sets `abandoned`, for long ones to give up.
    """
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
        if abandoned:
            abandoned.set()
        pool.shutdown(cancel_futures=True)


def tracked(items: Iterable[T], stage: str, total: int | None, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items, 1):
        progress(stage, done, total)
        yield item


class _OneBlasThread(ContextDecorator):
    """Holds NumPy to one thread while any caller is inside.

    After even a tiny product, BLAS workers spin for tens of milliseconds, on the cores that the model needs.

    threadpoolctl ignores every other thread until the one that set a limit has ended a `with` block. The last
    caller to leave is often not the first that came, so each change is followed by such an end at once.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = self._pools.limit(limits=1, user_api="blas")
                with self._pools.limit():
                    pass
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                with self._limit:  # Its end brings the earlier limits back.
                    pass

    @cached_property
    def _pools(self) -> ThreadpoolController:
        return ThreadpoolController()


one_blas_thread = _OneBlasThread()
