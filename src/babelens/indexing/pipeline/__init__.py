"""The one way from files into the record: read each (`reading.py`), and save the results as they come."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from babelens.cluster import Cluster
from babelens.indexing.pipeline.reading import FileJob, FileReader, FileResult, Unreadable
from babelens.indexing.pipeline.spreading import KeySet, read_on
from babelens.models.model import Model
from babelens.store.record import files, spaces
from babelens.store.record.database import Connection, Database
from babelens.store.record.spaces import Content, Space
from babelens.store.rounding import Rounding
from babelens.work import Progress, one_blas_thread

T = TypeVar("T")

SAVE_SECONDS = 2.0


@dataclass(frozen=True)
class Target:
    """Where pictures go, and by what means."""

    database: Database
    model: Model
    space: Space
    progress: Progress
    cluster: Cluster | None = None


def rounding_for(model: Model) -> Rounding:
    return Rounding.of(model.correction, model.text_side.typical_queries)


@dataclass
class Pipeline(Generic[T]):
    """One run over files, each of which the caller knows by a tag of its own."""

    target: Target
    job_of: Callable[[T], FileJob]
    save: Callable[[Connection, list[tuple[T, FileResult]]], None] | None = None
    """Records the files that could be read, in the transaction that stores their vectors."""
    stage: str = "Indexing"
    replacing: bool = False
    """Whether pictures that have vectors are embedded again."""

    embedded: int = 0
    failed: dict[T, Unreadable] = field(default_factory=dict)

    def run(self, tags: Sequence[T], all_new: bool = False) -> None:
        """`all_new` says that the space has none of their pictures, which spares a cluster its list."""
        if not tags:
            return
        self._total, self._done, self._saved_at = len(tags), 0, time.monotonic()
        self._ready: list[tuple[T, FileResult]] = []
        self._new: dict[str, FileResult] = {}
        try:
            if self.target.cluster:
                with self.target.database.reading() as db:
                    known = KeySet(() if all_new else files.embedded_keys(db, self.target.space.id))
                read_on(self.target.cluster, self.target.model, tags, self.job_of, known, self._take)
            else:
                reader = FileReader(self.target.model, self.job_of, self._known, self._take, self._report)
                reader.run(tags, len(tags))
        finally:  # Also after Ctrl-C.
            self._save()

    def _known(self, key: str) -> bool:
        if key in self._new:
            return True
        if self.replacing:
            return False
        with self.target.database.reading() as db:
            return spaces.is_embedded(db, self.target.space, key)

    def _take(self, tag: T, result: FileResult) -> None:
        if result.failure:
            self.failed[tag] = result.failure
        else:
            if result.appearance and self.target.cluster and self._known(result.key):
                result.appearance = result.embedded = None  # Two workers have each met a copy of it.
            if result.appearance:
                self._new[result.key] = result
            if result.embedded:
                self.embedded += 1
            self._ready.append((tag, result))
        self._done += 1
        self._report()
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save()

    def _report(self) -> None:
        self.target.progress(self.stage, self._done, self._total)

    @one_blas_thread
    def _save(self) -> None:
        ready, new = self._ready, self._new
        self._ready, self._new = [], {}
        if ready:
            with self.target.database.writing() as db:
                self._save_pictures(db, new)
                if self.save:
                    self.save(db, ready)
        self._saved_at = time.monotonic()

    def _save_pictures(self, db: Connection, new: dict[str, FileResult]) -> None:
        """A picture that was not embedded has the pixels of an earlier one, whose vectors `save` hands on."""
        contents = [Content(key, *result.appearance) for key, result in new.items() if result.appearance]
        if self.replacing:
            spaces.renew_contents(db, self.target.space, contents)
        spaces.add_contents(db, contents)
        embedded = {key: result.embedded for key, result in new.items() if result.embedded}
        if not embedded:
            return
        space, rounding = self.target.space, rounding_for(self.target.model)
        if stills := {key: image.vector for key, image in embedded.items() if not image.moments}:
            vectors = np.stack(list(stills.values()))
            spaces.add_vectors(db, space, list(stills), vectors, rounding=rounding)
        for key, image in embedded.items():
            if image.moments:
                spaces.add_moments(db, space, key, image.moments, rounding)
