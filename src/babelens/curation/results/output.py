"""What a run of `curate` writes: the data set, and the table that accounts for every row.

In that table, `cosine`, `score` and `probability` are the caption's, and those with `translated_` are its
translation's. `reason` is kept, low score, duplicate, leak or unusable, and `detail` says more.
"""

import math
from collections.abc import Iterator

import pyarrow
import pyarrow.parquet

from babelens.curation.pool import Pool, PoolRow
from babelens.curation.scoring.selection import Decisions, Fate, Scored
from babelens.curation.workspace import DECISIONS
from babelens.datasets import ImageRef
from babelens.datasets.writing import one_line, saved_name, write_dataset
from babelens.outputs import OutputFolder
from babelens.work import Progress, batched, tracked

_TEXT, _FLAG, _COUNT = pyarrow.string(), pyarrow.bool_(), pyarrow.int64()
_SCHEMA = pyarrow.schema(
    [
        ("row", _COUNT),
        ("file", _TEXT),
        ("line", _COUNT),
        ("image", _TEXT),
        ("caption", _TEXT),
        ("lang", _TEXT),
        ("lang_detected", _FLAG),
        ("translation", _TEXT),
        *((prefix + name, pyarrow.float32()) for prefix in ("", "translated_") for name in Scored._fields),
        ("kept", _FLAG),
        ("reason", _TEXT),
        ("detail", _TEXT),
        ("saved_as", _TEXT),
    ],
    metadata={"babelens.format": "1"},
)


def write(pool: Pool, decisions: Decisions, folder: OutputFolder, shards: bool, progress: Progress) -> None:
    added = ["pair", "origin"] if decisions.as_translated.any() else []
    columns = list(dict.fromkeys(["lang", "caption", *pool.columns, *added]))
    rows = tracked(pool, "Writing", pool.count, progress)
    kept = (written for row in rows for written in _kept(pool, row, decisions, bool(added)))
    write_dataset(kept, columns, folder, shards)
    with (
        folder.writing(DECISIONS) as draft,
        pyarrow.parquet.ParquetWriter(draft, _SCHEMA) as table,
    ):
        for batch in batched(pool, 8192):
            table.write_table(
                pyarrow.Table.from_pylist([_record(pool, row, decisions) for row in batch], _SCHEMA)
            )


def detail(pool: Pool, row: PoolRow, decisions: Decisions) -> str | None:
    """What there is to say about a row beyond its fate."""
    fate, twin = decisions.fates[row.number], decisions.twins[row.number]
    if fate == Fate.DUPLICATE and row.repeats is not None:
        return f"repeats row {row.repeats + 1}"
    if fate == Fate.DUPLICATE:
        return one_line(f"a copy of {pool.picture(twin).name}")
    if fate == Fate.LEAK:
        return one_line(f"a copy of the test image {pool.picture(twin).name}")
    if fate == Fate.KEPT:
        forms = {"caption": decisions.as_raw, "translation": decisions.as_translated}
        return " and ".join(form for form, chosen in forms.items() if chosen[row.number])
    return row.fault


def _kept(
    pool: Pool, row: PoolRow, decisions: Decisions, marked: bool
) -> Iterator[tuple[ImageRef, dict[str, str]]]:
    raw, translated = decisions.as_raw[row.number], decisions.as_translated[row.number]
    cells = row.columns() | (row.pair if raw and translated else {})
    if raw:
        yield pool.image(row), ({"origin": "original"} if marked else {}) | cells
    if translated:
        yield (
            pool.image(row),
            cells | {"lang": "en", "caption": row.translation or "", "origin": "translation"},
        )


def _record(pool: Pool, row: PoolRow, decisions: Decisions) -> dict[str, object]:
    fate = Fate(decisions.fates[row.number])
    scores: dict[str, object] = {}
    for prefix, scored in {"": decisions.raw, "translated_": decisions.translated}.items():
        if scored is None:
            continue
        for name, column in scored._asdict().items():
            value = float(column[row.number])
            scores[prefix + name] = None if math.isnan(value) else value
    return scores | {
        "row": row.number + 1,
        "file": row.file,
        "line": row.line,
        "image": one_line(row.image) or None,
        "caption": row.caption or None,
        "lang": row.lang,
        "lang_detected": row.detected,
        "translation": row.translation,
        "kept": fate is Fate.KEPT,
        "reason": fate.label,
        "detail": detail(pool, row, decisions),
        "saved_as": saved_name(pool.image(row)) if fate is Fate.KEPT else None,
    }
