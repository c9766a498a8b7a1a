"""The Parquet files of `export` and `import`, written and read a batch at a time.

There is a row for each file. Rows with one `id` are one catalogue item, and an item with no picture has an
empty `path` and a vector of zeros. `file_facts` is JSON, by extractor. `path_bytes` holds a path that is not
UTF-8. The bytes of uploaded images are not exported.

The schema's metadata names the model and its space, and a file of another space is refused. A file without
that metadata is taken only if its vectors lie around the model's mean image vector. That test needs a
calibrated model, and cannot tell it from a fine-tuned copy.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from babelens.datasets.tables.columns import plain_cell
from babelens.datasets.tables.parquet import open_parquet
from babelens.errors import BadInput, ModelMismatch
from babelens.images.formats import MEDIA_TYPES
from babelens.indexing.entries import check_id
from babelens.metadata.facts import Fact, taken_of
from babelens.outputs import OutputFile
from babelens.store.record.catalogue.attributes import as_json
from babelens.store.record.paths import PHOTO
from babelens.store.record.spaces import Space
from babelens.store.record.transfer import Batch, Row
from babelens.vectors import Array, Vectors, unit

FORMAT = 2
BATCH = 4096
SPACE = "babelens.space"
_FORMAT, _MODEL = "babelens.format", "babelens.model"

_OPTIONAL = {
    "id": pa.string(),
    "attributes": pa.string(),
    "image_type": pa.string(),
    "content_key": pa.string(),
    "taken": pa.timestamp("ms"),
    "width": pa.int32(),
    "height": pa.int32(),
    "fingerprint": pa.int64(),
    "file_facts": pa.string(),
}
"""In the order of `Row`."""
_RAW_PATH = "path_bytes"
_MOMENTS = "video_moments"
_MOMENTS_TYPE = pa.list_(pa.struct({"second": pa.float64(), "vector": pa.list_(pa.float32())}))
_KNOWN = {"path", "vector", _RAW_PATH, _MOMENTS, *_OPTIONAL}
_MAX_PATH = 2000
_KEY = re.compile(r"[!-~]{1,64}")
_LABEL = re.compile(r"[a-z][a-z0-9_-]{0,31}")
_NUMBER = r"-?\d{1,9}(\.\d+)?"
_FACT_VALUES = {
    "taken": r"\d{4}(-\d\d(-\d\d(T\d\d:\d\d:\d\d)?)?)?",
    "rating": "-1|[1-5]",
    "position": f"{_NUMBER},{_NUMBER}",
    "duration": _NUMBER,
}
"""Patterns for the kinds of fact that are parsed again once they are stored."""


def write(output: OutputFile, space: Space, batches: Iterable[Batch]) -> int:
    """Returns how many rows the file has."""
    columns = {"path": pa.string(), "vector": pa.list_(pa.float32(), space.dimensions)}
    metadata = {_FORMAT: str(FORMAT), _MODEL: space.model, SPACE: space.name}
    schema = pa.schema(columns | _OPTIONAL | {_RAW_PATH: pa.binary(), _MOMENTS: _MOMENTS_TYPE}, metadata)
    count = 0
    with (
        output.writing() as draft,
        draft.open("wb") as sink,
        pq.ParquetWriter(sink, schema, use_dictionary=False, write_statistics=["path", "taken"]) as out,
    ):
        for rows, vectors in batches:
            raw, *optional, facts, moments = zip(*rows, strict=True)
            optional.append(tuple(map(_facts_as_json, facts)))
            paths = [path.decode(errors="replace") for path in raw]
            odd = [None if text.encode() == path else path for text, path in zip(paths, raw, strict=True)]
            listed = pa.FixedSizeListArray.from_arrays(vectors.ravel(), space.dimensions)
            shots = pa.array([own and list(own.items()) for own in moments], _MOMENTS_TYPE)
            out.write_batch(pa.record_batch([paths, listed, *optional, odd, shots], schema))
            count += len(rows)
    return count


class Source:
    """A file to import. Columns that are not Babelens's own become attributes."""

    def __init__(self, file: Path) -> None:
        self.file = file
        with open_parquet(self.file) as table:
            schema, self.count = table.schema_arrow, int(table.metadata.num_rows)
        about = {key: value.decode(errors="replace") for key, value in (schema.metadata or {}).items()}
        self.space: str | None = about.get(SPACE.encode())
        self.model: str = about.get(_MODEL.encode(), "another model")
        if (found := about.get(_FORMAT.encode(), "1")) not in ("1", str(FORMAT)):
            raise BadInput(f"{file} has format {found:.20}, from a newer Babelens. Upgrade to import it.")
        self._names = [own if (own := name.strip().lower()) in _KNOWN else name for name in schema.names]
        if len(set(self._names)) < len(self._names) or not {"path", "vector"} <= set(self._names):
            raise BadInput(
                f"{file} has the columns {', '.join(schema.names):.300}. "
                "It needs `path` and `vector`, and no name twice."
            )
        kind = schema.field(self._names.index("vector")).type
        kind = getattr(kind, "storage_type", kind)
        if not pa.types.is_nested(kind) or not pa.types.is_floating(getattr(kind, "value_type", kind)):
            raise BadInput(f"The `vector` column of {file} holds {kind}. Write lists of floats.")

    def batches(self, dimensions: int) -> Iterator[Batch]:
        """Raises at the first row that cannot be used. Items with no picture come in batches of their own."""
        # One row first: a column of whole images, say, would fill the memory before a batch is refused.
        next(self._batches(dimensions, 1), None)
        yield from self._batches(dimensions, BATCH)

    def _batches(self, dimensions: int, size: int) -> Iterator[Batch]:
        start = 1
        with open_parquet(self.file) as table:
            # An export keeps each row group small by counting its videos' moments, so none are joined.
            one_by_one = [[number] for number in range(table.num_row_groups)]
            for groups in one_by_one if _MOMENTS in self._names else [None]:
                for batch in table.iter_batches(size, groups, use_threads=False):
                    yield from self._checked(batch.columns, dimensions, start)
                    start += len(batch)

    def _checked(self, arrays: list[Any], dimensions: int, start: int) -> Iterator[Batch]:
        """Those of its rows that have a picture, and the others. `start` is the number of the first."""
        columns = dict(zip(self._names, arrays, strict=True))
        column, moments = columns.pop("vector"), columns.pop(_MOMENTS, None)
        # pandas keeps its index in columns whose names start so.
        cells = {name: _values(cell) for name, cell in columns.items() if not name.startswith("__")}
        rows = []
        for number, values in enumerate(zip(*cells.values(), strict=True), start):
            try:
                rows.append(_row(dict(zip(cells, values, strict=True))))
            except BadInput as error:
                raise BadInput(self._at(number, str(error))) from None
        pictured = np.array([bool(row.path) for row in rows])
        vectors = self._vectors(column, dimensions, start, pictured)
        if moments is not None:
            for at in np.flatnonzero(moments.is_valid()).tolist():
                rows[at] = rows[at]._replace(moments=self._moments(moments[at], vectors[at], start + at))
        if pictured.all():
            yield Batch(rows, vectors)
        else:
            for part in filter(np.any, (pictured, ~pictured)):
                yield Batch(list(compress(rows, part)), vectors[part])

    def _vectors(self, column: Any, dimensions: int, start: int, pictured: Array) -> Vectors:
        column = getattr(column, "storage", column)
        sizes = pc.list_value_length(column).fill_null(0).to_numpy()
        if (at := _first(sizes != dimensions)) is not None:
            problem = f"The vector has {sizes[at]} numbers, and this model's have {dimensions}."
            raise (ModelMismatch if sizes[at] else BadInput)(self._at(start + at, problem))
        with np.errstate(all="ignore"):
            numbers = column.flatten().to_numpy(zero_copy_only=False).astype(np.float32, copy=False)
            vectors = numbers.reshape(-1, dimensions)
            lengths = np.sqrt(np.einsum("rd,rd->r", vectors, vectors))
        if (at := _first(~pictured & (lengths != 0))) is not None:
            raise BadInput(self._at(start + at, "The row has a vector but no path. Give it one."))
        lengths[~pictured] = 1
        if (at := _first(~np.isfinite(lengths) | (lengths == 0))) is not None:
            problem = "The vector is all zeros, or holds a null, a NaN or an infinity."
            raise BadInput(self._at(start + at, problem))
        return np.asarray(vectors / lengths[:, None])

    def _moments(self, cell: Any, cover: Vectors, row: int) -> dict[float, Vectors] | None:
        with suppress(AttributeError, KeyError, TypeError, ValueError, pa.ArrowException):
            if not len(cell):
                return None
            seconds = cell.values.field("second").to_numpy(zero_copy_only=False).astype(float).round(3)
            numbers = cell.values.field("vector").flatten().to_numpy(zero_copy_only=False)
            vectors = numbers.astype(np.float32).reshape(len(seconds), len(cover))
            sound = np.isfinite(seconds) & (seconds >= 0) & np.isfinite(vectors).all(1) & vectors.any(1)
            if sound.all():
                return dict(zip(seconds.tolist(), [cover, *unit(vectors[1:])], strict=True))
        problem = f"Each of its `{_MOMENTS}` needs a `second` from 0 and a `vector` of {len(cover)} numbers."
        raise BadInput(self._at(row, problem))

    def _at(self, row: int, problem: str) -> str:
        return f"{self.file}, row {row:,}: {problem} Nothing was imported."


def _first(faults: Array) -> int | None:
    return int(faults.argmax()) if faults.any() else None


def _values(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python has no nanoseconds.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist()
    return [value and dict(value) for value in values] if pa.types.is_map(column.type) else values


def _row(given: dict[str, Any]) -> Row:
    # pandas writes NaN for an empty cell.
    cells = {name: cell for name, cell in given.items() if cell is not None and cell == cell and cell != ""}
    text, raw = cells.pop("path", None), cells.pop(_RAW_PATH, None)
    path = text.encode() if isinstance(text, str) else text
    if isinstance(raw, bytes) and raw.decode(errors="replace") == text:
        path = raw
    if text is None and "id" in cells:  # An item that has no picture.
        check_id(cells["id"])
        path = b""
    elif not isinstance(path, bytes) or not path.strip() or b"\0" in path or len(path) > _MAX_PATH:
        raise BadInput(f"{text!r:.60} is no path. Give text of 1 to {_MAX_PATH:,} bytes.")
    if not cells:
        return Row(path)
    item, listed, kind, key, taken, *numbers, facts = (cells.pop(name, None) for name in _OPTIONAL)
    attributes = _attributes(listed, cells)
    if key is not None and not (isinstance(key, str) and _KEY.fullmatch(key)):
        raise BadInput(f"{key!r:.60} is no content key. Leave it out, or give 1 to 64 ASCII characters.")
    item = str(item) if type(item) is int else item
    if attributes and (item is None or str(item).startswith(PHOTO)):  # Only a catalogue item has any.
        item = os.fsdecode(path)
    if item is not None:
        check_id(item.removeprefix(PHOTO) if isinstance(item, str) else item)
    width, height, fingerprint = map(_whole, numbers, (31, 31, 63))
    stored = None if attributes is None else as_json(attributes)
    kind, taken = MEDIA_TYPES.get(str(kind).lower()), _moment(taken)
    return Row(path, item, stored, kind, key, taken, width, height, fingerprint, _facts_from_json(facts))


def _facts_as_json(facts: Mapping[str, list[Fact]] | None) -> str | None:
    if not facts:
        return None
    listed = {
        extractor: [{name: text for name, text in vars(fact).items() if text is not None} for fact in own]
        for extractor, own in facts.items()
    }
    return json.dumps(listed, ensure_ascii=False)


def _facts_from_json(text: Any) -> dict[str, list[Fact]] | None:
    if text is None:
        return None
    with suppress(AttributeError, TypeError, ValueError, RecursionError):
        facts = {extractor: [Fact(**fact) for fact in own] for extractor, own in json.loads(text).items()}
        if all(_LABEL.fullmatch(extractor) and all(map(_is_sound, own)) for extractor, own in facts.items()):
            return facts
    raise BadInput(f"{text!r:.60} are no facts. Leave `file_facts` as it was exported, or leave it out.")


def _is_sound(fact: Fact) -> bool:
    if fact.kind in _FACT_VALUES and not re.fullmatch(_FACT_VALUES[fact.kind], fact.value):
        return False
    taken_of([fact])  # It raises for a day that does not exist.
    if fact.detail is not None and not (isinstance(fact.detail, str) and fact.detail.isprintable()):
        return False
    return isinstance(fact.value, str) and all(map(_LABEL.fullmatch, (fact.kind, fact.source)))


def _attributes(listed: Any, others: dict[str, Any]) -> dict[str, Any] | None:
    if listed is None and not others:
        return None
    if isinstance(listed, str):
        with suppress(ValueError, RecursionError):
            listed = json.loads(listed)
    if not isinstance(listed := listed or {}, dict):
        raise BadInput(f"{listed!r:.60} are no attributes. Give a JSON object, a struct or a map.")
    return {name: plain_cell(value) for name, value in (listed | others).items()}


def _whole(value: Any, bits: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | float) or not -(2**bits) <= value < 2**bits or value % 1:
        raise BadInput(f"{value!r:.60} is no width, height or fingerprint. Give a whole number.")
    return int(value)


def _moment(value: Any) -> datetime | None:
    """As a camera notes it: the local time, without its zone."""
    try:
        return None if value is None else datetime.fromisoformat(plain_cell(value)).replace(tzinfo=None)
    except (TypeError, ValueError):
        raise BadInput(f"{value!r:.60} is no time. Give a timestamp, or text such as 2024-05-17.") from None
