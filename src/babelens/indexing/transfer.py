"""Export and import: moving a library's vectors, with what is known about their images, through Parquet."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from babelens.errors import ModelMismatch
from babelens.indexing import parquet
from babelens.indexing.choice import ModelChoice, empty_space
from babelens.indexing.item_writer import begin_first_space
from babelens.indexing.pipeline import rounding_for
from babelens.indexing.refresh import IndexReport
from babelens.models.model import Model
from babelens.outputs import OutputFile
from babelens.store.record import spaces, transfer
from babelens.store.record.catalogue.attribute_types import AttributeTypes
from babelens.store.record.database import Connection, Database
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.status import Skipped, count_images
from babelens.store.record.spaces import Space
from babelens.store.record.transfer import Batch, Merge
from babelens.work import Progress

_RECOGNISED = 0.35
"""A model's image vectors have a cosine near 0.7 with their mean, and another model's near 0."""
_HELD = "an indexed folder has another picture at this path"


def export(
    database: Database, models: ModelChoice, output: OutputFile, chosen: Filter, progress: Progress
) -> int:
    with database.reading() as db:
        space = spaces.space_in(db, "active") or empty_space(models.to_fill(None))
        total = count_images(db) if chosen == Filter() else None
        batches = transfer.read(db, space, chosen, parquet.BATCH)
        return parquet.write(output, space, _tracked(batches, "Exporting", total, progress))


def import_(database: Database, models: ModelChoice, file: Path, progress: Progress) -> IndexReport:
    """The whole file is checked first, and then stored in short transactions that a second run completes."""
    source, report = parquet.Source(file), IndexReport()
    with database.exclusive(progress=progress):
        model, space = _destination(database, models, source)
        dimensions = model.identity.dimensions
        for batch in _tracked(source.batches(dimensions), "Checking", source.count, progress):
            if not source.space and batch.rows[0].path:
                _recognise(model, batch, file)
        space = space or begin_first_space(database, models)[0]
        rounding = rounding_for(model)
        for batch in _tracked(source.batches(dimensions), "Importing", source.count, progress):
            with database.writing() as db:
                conformed = _conformed(db, batch)
                if batch.rows[0].path:
                    outcomes = Merge(db, space, conformed, rounding).run()
                else:
                    outcomes = transfer.merge_pictureless(db, conformed.rows)
            counts = Counter(outcomes)
            report.added += counts["added"]
            report.updated += counts["updated"]
            report.unchanged += counts["unchanged"]
            held = (row for row, outcome in zip(batch.rows, outcomes, strict=True) if outcome == "held")
            report.skipped += [Skipped(Path(os.fsdecode(row.path)), _HELD) for row in held]
    return report


def _conformed(db: Connection, batch: Batch) -> Batch:
    """The batch with its attributes spelt and typed as the catalogue has them."""
    types, rows = AttributeTypes(db), []
    for row in batch.rows:
        if row.attributes:
            attributes = types.conform(json.loads(row.attributes), strict=False)
            row = row._replace(attributes=json.dumps(attributes, ensure_ascii=False))
        rows.append(row)
    return batch._replace(rows=rows)


def _destination(
    database: Database, models: ModelChoice, source: parquet.Source
) -> tuple[Model, Space | None]:
    """While the model changes, a file may bring the new one's vectors for images that have no files here."""
    with database.reading() as db:
        active, filling = spaces.space_in(db, "active"), spaces.space_in(db, "filling")
    space = filling if filling and filling.name == source.space else active
    model = models.that_filled(space) if space and filling else models.to_search(space)
    if source.space not in (None, model.identity.space):
        raise ModelMismatch(
            f"{source.file} holds vectors of {source.model} (space {source.space:.40}), and the library "
            f"uses {model.name} ({model.identity.space}). Import it into a new library, with that --model."
        )
    return model, space


def _recognise(model: Model, batch: Batch, file: Path) -> None:
    """Vectors of the wrong model would be stored without complaint, and then match nothing."""
    bundle = model.text_side.bundle
    calibration = bundle.calibration if bundle else None
    if not calibration or np.median(batch.vectors @ calibration.mean_image) < _RECOGNISED:
        raise ModelMismatch(
            f"{file} does not name its model, and its vectors cannot be recognised as {model.name}'s. "
            f'If they are, set "{parquet.SPACE}" to "{model.identity.space}" in its schema metadata.'
        )


def _tracked(batches: Iterable[Batch], stage: str, total: int | None, progress: Progress) -> Iterator[Batch]:
    done = 0
    for batch in batches:
        yield batch
        progress(stage, done := done + len(batch.rows), total)
