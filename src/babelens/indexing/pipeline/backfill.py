"""Running the extractors that recorded files lack: new, changed and slow ones. Nothing is embedded."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from babelens.cluster import Cluster, Worker
from babelens.errors import BadImage
from babelens.images.content import library_key
from babelens.images.listing import SidecarFinder, Sidecars, stamp
from babelens.images.urls import StorePath
from babelens.indexing import extractors, pipeline
from babelens.indexing.extractors.extractor import Extractor, Subject, extract
from babelens.indexing.extractors.metadata import METADATA
from babelens.metadata.facts import Fact
from babelens.models.model import Model
from babelens.store.record import facts, files, spaces
from babelens.store.record.catalogue import catalogued
from babelens.store.record.database import Clause, Database
from babelens.store.record.facts import Extraction
from babelens.store.record.files import Recorded
from babelens.vectors import Array, Vectors
from babelens.work import Progress, batched, in_parallel, tracked

ROOTLESS: Clause = ("root IS NULL", [])
"""The images of catalogue items, and imported ones."""

_READ_TOGETHER = 64
"""Few, since an upload's bytes are read with its row."""
_TESTED_TOGETHER = 2048


@dataclass
class _Work:
    """What is to be done for one file. A cluster's worker is sent this, and never sees the library."""

    images: list[Recorded]
    """Several, where catalogue items share the file, as the sizes of a product do."""
    subject: Subject
    extractors: list[Extractor] = field(default_factory=list)
    outcomes: dict[str, Extraction] = field(default_factory=dict)


class Backfill:
    def __init__(self, database: Database, progress: Progress) -> None:
        self._database, self._progress = database, progress
        self._finder = SidecarFinder()

    def fast(self, scope: Clause) -> None:
        """Bring the images that pass `scope` up to date, but for the slow extractors."""
        if images := self._lacking(scope):
            done = in_parallel(_run, batched(self._work(images), 16))
            self._save(done, "Reading facts", len(images))

    def slow(self, extractor: Extractor, scope: Clause, model: Model, cluster: Cluster | None) -> int:
        """Returns how many images it ran on, which leaves out those whose files are not here."""
        images = self._lacking(scope, extractor)
        if images and extractor.gate:
            images = self._passing(images, extractor, extractor.gate(model))
        batches = batched(self._work(images, extractor), 1)
        done = cluster.map(_run_on_worker, model, batches, 1) if cluster else in_parallel(_run, batches)
        return self._save(done, "Reading text", len(images))

    def items(self, ids: Sequence[str]) -> None:
        """`fast` for catalogue items that have just been stored, whose sidecars may have changed too."""
        with self._database.reading() as db:
            images = files.recorded(db, files.ids_of_items(db, ids))
        stamps = {}
        for image in images:
            beside = self._sidecars(image) if image.stamp is not None else None
            stamps[image.id] = beside.stamp if beside else None
        if changed := {image.id: stamps[image.id] for image in images if stamps[image.id] != image.sidecars}:
            with self._database.writing() as db:
                files.set_sidecar_stamps(db, changed)
                facts.expire(db, METADATA.name, list(changed))
        lacking = [image.id for image in images if image.id in changed or extractors.due(image.versions)]
        self._save(map(_run, batched(self._work(lacking), 16)), "Reading facts", len(lacking))

    def _lacking(self, scope: Clause, slow: Extractor | None = None) -> list[int]:
        found = []
        with self._database.reading() as db:
            for text, versions in facts.version_sets(db).items():
                if extractors.due(versions, slow):
                    offline_too = bool(extractors.due(versions, slow, has_file=False))
                    found += files.ids_by_versions(db, text, scope, offline_too)
        return sorted(found)

    def _passing(self, ids: list[int], extractor: Extractor, test: Callable[[Vectors], Array]) -> list[int]:
        """The images whose vectors pass the extractor's gate. The others are marked as passed over."""
        passing: set[int] = set()
        for some in batched(ids, _TESTED_TOGETHER):
            with self._database.writing() as db:
                images, space = files.recorded(db, some), spaces.space_in(db, "active")
                vectors = spaces.vectors_by_key(db, space, [image.key for image in images]) if space else {}
                tested = np.array([image.id for image in images if image.key in vectors])
                if len(tested):
                    passes = test(np.stack([vectors[image.key] for image in images if image.key in vectors]))
                    facts.set_version(db, extractor.name, -extractor.version, tested[~passes].tolist())
                    passing.update(tested[passes].tolist())
        return sorted(passing)

    def _work(self, ids: list[int], slow: Extractor | None = None) -> Iterator[_Work]:
        for some in batched(ids, _READ_TOGETHER):
            with self._database.reading() as db:
                images, known = files.recorded(db, some), facts.of_images(db, some)
                space = spaces.space_in(db, "active") if slow else None
                vectors = spaces.vectors_by_key(db, space, [image.key for image in images]) if space else {}
                works: dict[Hashable, _Work] = {}
                for image in images:
                    inputs = _inputs(image, known[image.id])
                    if inputs not in works:
                        source = catalogued.source_of(db, image.path)
                        works[inputs] = _Work([], Subject(source, image.name, vector=vectors.get(image.key)))
                        works[inputs].subject.facts.update(known[image.id])
                    works[inputs].images.append(image)
            for work in works.values():
                yield self._planned(work, slow)

    def _planned(self, work: _Work, slow: Extractor | None) -> _Work:
        image, subject = work.images[0], work.subject
        if image.stamp is None and isinstance(subject.source, Path):
            # An imported image has no file. It keeps the facts that it came with, and gains what needs none.
            for extractor in extractors.due(image.versions, slow):
                if extractor.reads_file or extractor.name in subject.facts:
                    brought = subject.facts[extractor.name]
                    work.outcomes[extractor.name] = Extraction(extractor.version, brought)
                else:
                    work.extractors.append(extractor)
            return work
        work.extractors += extractors.due(image.versions, slow, has_file=False)
        needed = list(extractors.due(image.versions, slow))
        if needed == work.extractors or not (isinstance(subject.source, bytes) or is_there(image)):
            return work
        if METADATA in needed and image.stamp is not None:
            if beside := self._sidecars(image):
                subject.sidecars = [image.path.parent / name for name in beside.names]
            elif image.sidecars is not None:  # Its folder cannot be listed just now, or has changed since.
                return work
        work.extractors = needed
        return work

    def _sidecars(self, image: Recorded) -> Sidecars | None:
        with suppress(OSError):
            return self._finder.of(image.path)
        return None

    def _save(self, batches: Iterable[list[_Work]], stage: str, total: int) -> int:
        """Returns how many images an extractor ran on."""
        ready: list[tuple[Recorded, _Work]] = []
        saved_at, count = time.monotonic(), 0
        done = ((image, work) for batch in batches for work in batch for image in work.images)
        try:
            for image, work in tracked(done, stage, total, self._progress):
                if work.outcomes:
                    ready.append((image, work))
                if work.outcomes and work.extractors:
                    count += 1
                if time.monotonic() - saved_at > pipeline.SAVE_SECONDS:
                    self._store(ready)
                    ready, saved_at = [], time.monotonic()
        finally:  # Also after Ctrl-C.
            self._store(ready)
        return count

    def _store(self, ready: list[tuple[Recorded, _Work]]) -> None:
        if not ready:
            return
        with self._database.writing() as db:
            # Another run may have recorded a change to one of the files meanwhile.
            now = {image.id: image for image in files.recorded(db, [image.id for image, _ in ready])}
            facts.put(db, {image.id: work.outcomes for image, work in ready if now.get(image.id) == image})
            files.mark_unpaired(db)  # Which RAW file goes with which JPEG depends on their dates.


def _inputs(image: Recorded, known: dict[str, list[Fact]]) -> Hashable:
    """All that decides which extractors run on an image, and what they find."""
    file = image.path, image.name, image.key, image.stamp, image.sidecars, image.offline
    return file, tuple(image.versions.items()), tuple(chain(*known.values()))


def _run(batch: list[_Work]) -> list[_Work]:
    for work in batch:
        work.outcomes |= extract(work.subject, work.extractors)
        work.subject = Subject(b"")  # Its pixels and bytes need not wait for the save.
    return batch


def _run_on_worker(worker: Worker, batch: list[_Work]) -> list[_Work]:
    return _run(batch)


def is_there(image: Recorded) -> bool:
    """Whether the recorded file is at its path. It may be offline, edited, or on another machine."""
    if image.offline or isinstance(image.path, StorePath):
        return not image.offline
    with suppress(OSError, BadImage):
        if stamp(image.path.stat()) == image.stamp:
            return True
        return image.path.is_file() and library_key(image.path, image.key) == image.key
    return False
