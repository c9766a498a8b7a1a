"""Each kind of work has its own threads and its own short wait list, so that none can starve another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

T = TypeVar("T")

_CHECK_SECONDS = 0.2


class Lane:
    def __init__(self, workers: int, waiting: int) -> None:
        self._pool, self._room = ThreadPoolExecutor(workers), workers + waiting
        self.jobs = 0
        """Running or waiting. Only the event loop changes it."""

    async def run(self, job: Callable[[], T], asker: Request | None = None) -> T:
        """With an `asker`, a job is dropped if that hangs up before the job's turn comes."""
        if self.jobs >= self._room:
            raise HTTPException(503, "The server is busy. Try again shortly.")
        result = asyncio.wrap_future(self._pool.submit(job))
        self.jobs += 1
        try:
            while asker and not (await asyncio.wait([result], timeout=_CHECK_SECONDS))[0]:
                if await asker.is_disconnected():
                    raise HTTPException(499, "The request was withdrawn.")
            return await result
        finally:
            result.cancel()
            self.jobs -= 1

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


class Lanes(NamedTuple):
    texts: Lane
    images: Lane
    tags: Lane
    precise: Lane
    """A first look at a picture takes every core, so more threads would only crowd out the other lanes."""
    thumbnails: Lane
    records: Lane
    writes: Lane
    """Those that embed nothing, such as a change of price, which should not wait behind an import."""
    imports: Lane
    histories: Lane

    @classmethod
    def on(cls, cores: int) -> Self:
        half = (cores + 1) // 2
        return cls(
            texts=Lane(cores, 64),
            images=Lane(half, 32),
            tags=Lane(half, 32),
            precise=Lane(min(half, 2), 32),
            thumbnails=Lane(cores, 256),
            records=Lane(2, 256),
            writes=Lane(1, 64),
            imports=Lane(half, 32),
            histories=Lane(1, 64),
        )
