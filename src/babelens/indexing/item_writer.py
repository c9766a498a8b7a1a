"""Embedding and storing catalogue items, each whole or not at all.

This takes no lock, so as not to wait for a folder's run. Instead, the transaction that stores an item checks
that its vectors are still there, in every space in use. After a prune or a new model, it tries again.
"""

import json
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from babelens.cluster import Cluster
from babelens.errors import BadImage, BadInput, ModelError
from babelens.images.content import library_key
from babelens.images.formats import TYPES, kind_of, media_type_of
from babelens.images.listing import stamp
from babelens.indexing.choice import ModelChoice
from babelens.indexing.entries import CatalogueReport, Entry, Refused, check_id, sources_of
from babelens.indexing.pipeline import Pipeline, Target
from babelens.indexing.pipeline.backfill import Backfill
from babelens.indexing.pipeline.reading import FileJob
from babelens.models.model import Model
from babelens.store.record import spaces
from babelens.store.record.catalogue import catalogued
from babelens.store.record.catalogue.attribute_types import AttributeTypes
from babelens.store.record.catalogue.attributes import as_json, merged
from babelens.store.record.catalogue.catalogued import ItemImage
from babelens.store.record.database import Connection, Database
from babelens.store.record.paths import UPLOAD
from babelens.store.record.spaces import Space
from babelens.work import Progress, batched, quiet

_BATCH = 256
_CLUSTER_BATCH = 4096
_ATTEMPTS = 5


class _Draft(NamedTuple):
    entry: Entry
    attributes: str
    """As they are to be stored."""
    pictures: dict[Path | bytes, ItemImage]


@dataclass(frozen=True)
class ItemWriter:
    database: Database
    models: ModelChoice
    progress: Progress
    cluster: Cluster | None = None

    def run(
        self, entries: Iterable[Entry], total: int | None = None, columns: Collection[str] | None = None
    ) -> CatalogueReport:
        """Entries from a table have their types already, and replace only the attributes in its `columns`."""
        report, done = CatalogueReport(), 0
        backfill = Backfill(self.database, quiet)
        for batch in batched(entries, _CLUSTER_BATCH if self.cluster else _BATCH):
            self.progress("Loading", done, total)
            done += len(batch)
            for _ in range(_ATTEMPTS):
                if batch:
                    batch = self._attempt(batch, columns, report, backfill)
            report.skipped += [Refused(entry.id, "It kept changing meanwhile. Try again.") for entry in batch]
            self.progress("Loading", done, total)
        return report

    def _attempt(
        self,
        entries: Sequence[Entry],
        columns: Collection[str] | None,
        report: CatalogueReport,
        backfill: Backfill,
    ) -> list[Entry]:
        """Returns the entries to try again."""
        drafts = []
        with self.database.reading() as db:
            types = AttributeTypes(db)
            # Most items share their folder, and many their files.
            resolve, picture_of = cache(Path.resolve), cache(partial(_picture, db))
            for entry in entries:
                try:
                    check_id(entry.id)
                    attributes = as_json(entry.attributes)
                    if columns is None:
                        attributes = as_json(types.conform(entry.attributes))
                    pictures = {source: picture_of(source) for source in sources_of(entry, resolve)}
                    drafts.append(_Draft(entry, attributes, pictures))
                except BadInput as error:
                    report.skipped.append(Refused(entry.id, str(error)))
        if not drafts:
            return []
        live, usable = self._spaces()
        wanted = {picture.key: source for draft in drafts for source, picture in draft.pictures.items()}
        failed: dict[str, str] = {}
        for space, model in usable.items():
            failed |= self._embed(model, space, wanted, report)
        again = []
        with self.database.writing() as db:
            steady = _live(db) == live
            embedded = {key for key in wanted if all(spaces.is_embedded(db, space, key) for space in usable)}
            for draft in drafts:
                keys = [picture.key for picture in draft.pictures.values()]
                if reasons := [failed[key] for key in keys if key in failed]:
                    report.skipped.append(Refused(draft.entry.id, reasons[0]))
                elif steady and embedded.issuperset(keys):
                    _store(db, draft, columns, report)
                else:
                    again.append(draft.entry)
        backfill.items([draft.entry.id for draft in drafts])
        return again

    def _embed(
        self, model: Model, space: Space, wanted: dict[str, Path | bytes], report: CatalogueReport
    ) -> dict[str, str]:
        """Returns the reason for each key that failed."""
        with self.database.reading() as db:
            lacking = [key for key in wanted if not spaces.is_embedded(db, space, key)]
        target = Target(self.database, model, space, quiet, self.cluster)
        pipeline: Pipeline[str] = Pipeline(target, lambda key: FileJob(wanted[key], key=key))
        pipeline.run(lacking, all_new=True)
        report.embedded += pipeline.embedded
        return {key: _unreadable(wanted[key], failure.reason) for key, failure in pipeline.failed.items()}

    def _spaces(self) -> tuple[list[Space], dict[Space, Model]]:
        """The spaces in use, and those of them whose model can be had. Only `index` changes the model."""
        live = begin_first_space(self.database, self.models)
        *outgoing, newest = live
        usable = {newest: self.models.that_filled(newest) if outgoing else self.models.to_search(newest)}
        for space in outgoing:
            with suppress(ModelError):  # The old model may be gone, and then a search says so.
                usable[space] = self.models.that_filled(space)
        return live, usable


def begin_first_space(database: Database, models: ModelChoice) -> list[Space]:
    """Give a new library its model, unless another process does so first. Returns the spaces in use."""
    with database.reading() as db:
        if live := _live(db):
            return live
    model = models.to_fill(None)
    model.fetch()  # A model that cannot run must not become the library's.
    with database.writing() as db:
        if not _live(db):
            spaces.begin_space(db, model.identity.space, model.name, model.identity.dimensions)
        return _live(db)


def _live(db: Connection) -> list[Space]:
    return [space for space in (spaces.space_in(db, "active"), spaces.space_in(db, "filling")) if space]


def _picture(db: Connection, source: Path | bytes) -> ItemImage:
    if isinstance(source, bytes):
        key = library_key(source)
        return ItemImage(UPLOAD + key.encode(), key, TYPES.get(kind_of(source[:64]) or ""), None)
    try:
        if not stat.S_ISREG((status := source.stat()).st_mode):
            raise BadImage("not a file")
        path = os.fsencode(source)
        key = catalogued.known_key(db, path, stamp(status)) or library_key(source)
    except (OSError, BadImage) as error:
        raise BadImage(_unreadable(source, getattr(error, "strerror", None) or str(error))) from error
    return ItemImage(path, key, media_type_of(source.name), stamp(status))


def _unreadable(source: Path | bytes, reason: str) -> str:
    return f"Cannot read {source if isinstance(source, Path) else 'an uploaded image'}: {reason}."


def _store(db: Connection, draft: _Draft, columns: Collection[str] | None, report: CatalogueReport) -> None:
    item, attributes = draft.entry.id, draft.attributes
    old = catalogued.attributes_of(db, item)
    if old and columns is not None and old.keys() - draft.entry.attributes.keys():
        try:
            attributes = merged(old, json.loads(attributes), columns)
        except BadInput as error:
            report.skipped.append(Refused(item, str(error)))
            return
    changed = catalogued.set_attributes(db, item, attributes)
    changed |= catalogued.set_pictures(db, item, list(draft.pictures.values()))
    for source, picture in draft.pictures.items():
        if isinstance(source, bytes):
            catalogued.keep_upload(db, picture.path, source)
    if old is None:
        report.added += 1
    elif changed:
        report.updated += 1
    else:
        report.unchanged += 1
