"""Parquet files, read a little at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from babelens.datasets.tables.columns import Columns
from babelens.errors import BadInput, reason_of


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """A `ParquetFile`. Damage that shows only as it is read raises `BadInput` too."""
    try:
        # Without a buffer, a whole row group is read at once, and one can be gigabytes.
        with path.open("rb") as raw:
            yield pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
    except (OSError, OverflowError, UnicodeDecodeError, pyarrow.ArrowException) as error:
        reason = reason_of(error).strip().rstrip(".")
        raise BadInput(f"Cannot read {path}: {reason}. Name a whole Parquet file.") from error


def read_parquet(path: Path, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_parquet(path) as file:
        columns.require(file.schema_arrow.names, str(path))
        names = columns.rename(file.schema_arrow.names, str(path))
        # Small batches, because a cell may hold a whole image.
        records = (record for batch in file.iter_batches(256) for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            cells = (None if cell != cell else cell for cell in record.values())  # NaN is an empty cell.
            yield number, dict(zip(names, cells, strict=True))
