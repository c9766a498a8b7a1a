"""From image files to content keys and vectors, in this process or in a cluster's worker."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from babelens.errors import BadImage
from babelens.images.content import content_key
from babelens.images.source import fetched
from babelens.images.urls import DOWNLOADS, StorePath
from babelens.machine import cores, scratch
from babelens.models.model import Embedded, Model
from babelens.work import batched, in_parallel

T = TypeVar("T")

CHANGED = "changed while it was read; the next run takes it"


class Reading(NamedTuple):
    key: str
    """Empty for a file that could not be opened."""
    result: Embedded | BadImage | None
    """None for a picture that has a vector already."""


class _File(NamedTuple):
    source: Path | bytes
    key: str
    version: object
    downloaded: bool

    def discard(self) -> None:
        if self.downloaded and isinstance(self.source, Path):
            self.source.unlink()


@dataclass
class Reader(Generic[T]):
    """Embeds each distinct picture that is not `known`, and calls `done` once for every job."""

    model: Model
    source: Callable[[T], Path | bytes]
    known: Callable[[str], bool]
    done: Callable[[T, Reading], None]
    _waiting: dict[str, list[T]] = field(default_factory=dict)

    def run(self, jobs: Sequence[T], expected: int) -> None:
        with scratch() as downloads, closing(self._unseen(jobs, downloads)) as unseen:
            for file, result in self.model.embed_images(unseen, expected):
                self._finish(file, result)

    def _unseen(
        self, jobs: Sequence[T], downloads: Path
    ) -> Generator[tuple[_File, Path | bytes], None, None]:
        """The pictures that need embedding. The other jobs are finished on the way."""
        for job, file in self._identified(jobs, downloads):
            if isinstance(file, BadImage):
                self.done(job, Reading("", file))
                continue
            if file.key in self._waiting:
                self._waiting[file.key].append(job)
            elif self.known(file.key):
                self.done(job, Reading(file.key, None))
            else:
                self._waiting[file.key] = [job]
                yield file, file.source
                continue
            file.discard()

    def _identified(self, jobs: Sequence[T], downloads: Path) -> Iterator[tuple[T, _File | BadImage]]:
        def identify(job: T) -> tuple[T, _File | BadImage]:
            try:
                source = fetched(named := self.source(job), downloads)
                version = version_of(source)
                return job, _File(source, content_key(source), version, source is not named)
            except BadImage as error:
                return job, error

        if jobs and isinstance(self.source(jobs[0]), StorePath):
            yield from in_parallel(identify, jobs, max(DOWNLOADS, cores()))
        else:
            for batch in in_parallel(lambda some: list(map(identify, some)), batched(jobs, 8)):
                yield from batch

    def _finish(self, file: _File, result: Embedded | BadImage) -> None:
        # A file that was written between hashing and decoding would file one picture under another's key.
        if version_of(file.source) != file.version:
            result = BadImage(CHANGED)
        file.discard()
        first, *copies = self._waiting.pop(file.key)
        self.done(first, Reading(file.key, result))
        for job in copies:
            self.done(job, Reading(file.key, result if isinstance(result, BadImage) else None))


def version_of(source: Path | bytes) -> tuple[int, int] | None:
    """The size and time of a file on disk."""
    try:
        status = source.stat() if isinstance(source, Path) else None
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if status else None
