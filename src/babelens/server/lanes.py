"""Each kind of work has its own threads and its own short wait list, so that none can starve another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

from starlette.exceptions import HTTPException

T = TypeVar("T")


class Lane:
    def __init__(self, workers: int, waiting: int) -> None:
        self._pool, self._room = ThreadPoolExecutor(workers), workers + waiting
        self.jobs = 0
        """Running or waiting. Only the event loop changes it."""

    async def run(self, job: Callable[[], T]) -> T:
        if self.jobs >= self._room:
            raise HTTPException(503, "The server is busy. Try again shortly.")
        self.jobs += 1
        try:
            return await asyncio.wrap_future(self._pool.submit(job))
        finally:
            self.jobs -= 1

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


class Lanes(NamedTuple):
    texts: Lane
    images: Lane
    tags: Lane
    thumbnails: Lane
    records: Lane
    writes: Lane
    """Those that embed nothing, such as a change of price, which should not wait behind an import."""
    imports: Lane

    @classmethod
    def on(cls, cores: int) -> Self:
        half = (cores + 1) // 2
        return cls(
            texts=Lane(cores, 64),
            images=Lane(half, 32),
            tags=Lane(half, 32),
            thumbnails=Lane(cores, 256),
            records=Lane(2, 256),
            writes=Lane(1, 64),
            imports=Lane(half, 32),
        )
