"""From image files to stored vectors, embedding each distinct picture once and saving as it goes."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from babelens.errors import BadImage
from babelens.images.content import content_key
from babelens.models.model import Embedded, Model
from babelens.store import catalogue, spaces
from babelens.store.database import Connection, Database
from babelens.store.spaces import Content, Space
from babelens.work import Progress, batched, in_parallel, one_blas_thread

T = TypeVar("T")

_SAVE_SECONDS = 2.0


@dataclass
class Embedding(Generic[T]):
    """One run over jobs of any kind, each of which names an image."""

    database: Database
    model: Model
    space: Space
    source: Callable[[T], Path | bytes]
    save: Callable[[Connection, list[tuple[T, str]]], None]
    """Records jobs, each with its content key, in the transaction that stores their vectors."""
    progress: Progress
    stage: str = "Indexing"

    embedded: int = 0
    failed: list[tuple[T, str]] = field(default_factory=list)
    """Jobs whose image could not be used, with the reason."""

    def run(self, jobs: Sequence[T]) -> None:
        self._total, self._done, self._saved_at = len(jobs), 0, time.monotonic()
        self._ready: list[tuple[T, str]] = []
        self._new: dict[str, Embedded] = {}
        self._waiting: dict[str, list[tuple[T, object]]] = {}
        try:
            for key, result in self.model.embed_images(self._unseen(jobs), len(jobs)):
                self._finish(key, result)
        finally:  # Also after Ctrl-C.
            self._save()

    def _unseen(self, jobs: Iterable[T]) -> Iterator[tuple[str, Path | bytes]]:
        """The pictures that need embedding. The other jobs are finished on the way."""
        for batch in in_parallel(lambda some: [self._identify(job) for job in some], batched(jobs, 8)):
            for job, key, version in batch:
                if isinstance(key, BadImage):
                    self._fail(job, key)
                elif key in self._waiting:
                    self._waiting[key].append((job, version))
                elif key in self._new or self._stored(key):
                    self._ready.append((job, key))
                    self._step()
                else:
                    self._waiting[key] = [(job, version)]
                    yield key, self.source(job)

    def _identify(self, job: T) -> tuple[T, str | BadImage, object]:
        try:
            source = self.source(job)
            version = _version(source)
            return job, content_key(source), version
        except BadImage as error:
            return job, error, None

    def _stored(self, key: str) -> bool:
        with self.database.reading() as db:
            return spaces.is_embedded(db, self.space, key)

    def _finish(self, key: str, result: Embedded | BadImage) -> None:
        waiting = self._waiting.pop(key)
        # A file that was written between hashing and decoding would file one picture under another's key.
        if _version(self.source(waiting[0][0])) != waiting[0][1]:
            result = BadImage("changed while it was read; the next run takes it")
        if isinstance(result, Embedded):
            self._new[key] = result
            self.embedded += 1
        for job, _ in waiting:
            if isinstance(result, BadImage):
                self._fail(job, result)
            else:
                self._ready.append((job, key))
                self._step()

    def _fail(self, job: T, error: BadImage) -> None:
        self.failed.append((job, str(error)))
        self._step()

    def _step(self) -> None:
        self._done += 1
        self.progress(self.stage, self._done, self._total)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._save()

    @one_blas_thread
    def _save(self) -> None:
        ready, new, self._ready, self._new = self._ready, self._new, [], {}
        if ready:
            with self.database.writing() as db:
                if new:
                    spaces.add_contents(
                        db,
                        [Content(key, e.taken, e.width, e.height, e.fingerprint) for key, e in new.items()],
                    )
                    spaces.add_vectors(db, self.space, list(new), np.stack([e.vector for e in new.values()]))
                self.save(db, ready)
        self._saved_at = time.monotonic()


def _version(source: Path | bytes) -> object:
    try:
        status = source.stat() if isinstance(source, Path) else None
    except OSError:
        return None
    return status and (status.st_size, status.st_mtime_ns)


def fill(database: Database, model: Model, space: Space, progress: Progress) -> tuple[int, int]:
    """Embed the library's pictures that `space` lacks. Returns how many were embedded and how many remain."""
    with database.reading() as db:
        lacking = spaces.lacking(db, space)
    if not lacking:
        return 0, 0

    def source(path: Path) -> Path | bytes:
        with database.reading() as db:
            return catalogue.source_of(db, path)

    embedding = Embedding(database, model, space, source, lambda db, done: None, progress, "Changing model")
    embedding.run([path for paths in lacking.values() for path in paths])
    with database.reading() as db:
        return embedding.embedded, len(spaces.lacking(db, space))
