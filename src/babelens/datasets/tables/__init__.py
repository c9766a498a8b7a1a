"""The one table reader: TSV, CSV, workbooks, JSON and Parquet, told apart by their content.

It passes over a `sep=` line, title rows, empty rows and columns, a repeated header and an unnamed first
column. The header must lie within the first 50 lines. Text is UTF-8, or UTF-16 with a byte-order mark. Other
encodings are refused, since a wrong guess garbles text unseen.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from babelens.datasets.tables.columns import Columns
from babelens.datasets.tables.delimited import read_delimited
from babelens.datasets.tables.lines import WORKBOOKS, read_lines, signature
from babelens.errors import BadInput

JSON = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
"""Data frames write an empty cell as NaN."""

_Rows = Iterator[tuple[int, dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class TableRow:
    line: int
    """The line on which the row starts, or its position in a Parquet file or a JSON list, from 1."""
    cells: dict[str, Any]

    def text(self, column: str) -> str:
        """Empty where the row has no value."""
        cell = self.cells.get(column)
        return "" if cell is None else str(cell)


def read_table(
    path: Path,
    required: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] = {},
    hints: Sequence[str] = (),
) -> Iterator[TableRow]:
    """Stream the rows of a table. What cannot be read with certainty raises `BadInput` on the way.

    Columns in `required` and `aliases` match ignoring case and spacing, and get those names.
    The others keep the user's spelling. Cells of TSV and CSV are stripped strings.
    """
    columns = Columns(required, aliases, hints)
    match format_of(path):
        case "delimited":
            rows: _Rows = read_delimited(path, columns)
        case "workbook":
            from babelens.datasets.tables.workbooks import read_workbook

            rows = read_workbook(path, columns)
        case "parquet":
            from babelens.datasets.tables.parquet import read_parquet

            rows = read_parquet(path, columns)
        case "json list":
            rows = _named(path, enumerate(_json_list(path), 1), columns)
        case "json lines":
            rows = _named(path, _json_lines(path), columns)
    for line, cells in rows:
        yield TableRow(line, cells)


def format_of(path: Path) -> Literal["delimited", "workbook", "json list", "json lines", "parquet"]:
    start = signature(path)
    if start == b"PAR1":
        return "parquet"
    if start in WORKBOOKS:
        return "workbook"
    if start.startswith(b"[{"):  # All of it may be one line, too long to read as one.
        return "json list"
    first = next((text.strip() for _, text in read_lines(path) if text.strip()), "")
    if re.match(r'\[\s*($|["{]|\]$)', first):
        return "json list"
    named = bool(first) and path.suffix.lower() in (".jsonl", ".ndjson")
    return "json lines" if named or re.match(r'\{\s*("|$)', first) else "delimited"


def read_json_document(path: Path) -> Any:
    """The file's one JSON value, or None if more follows it, as in JSON Lines."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data)).strip()
        document, end = JSON.raw_decode(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON ({error}). Fix it there, or export it again.") from error
    return document if end == len(text) else None


def _json_list(path: Path) -> list[object]:
    if not isinstance(records := read_json_document(path), list):
        raise BadInput(f"{path} has more text after its JSON list. Put all rows in one list.")
    return records


def _json_lines(path: Path) -> Iterator[tuple[int, object]]:
    """None stands for a line that is not JSON."""
    for number, text in read_lines(path):
        if text.strip():
            try:
                yield number, JSON.decode(text)
            except (ValueError, RecursionError):
                yield number, None


def _named(path: Path, records: Iterable[tuple[int, object]], columns: Columns) -> _Rows:
    for position, (number, record) in enumerate(records):
        where = f"{path}, line {number}"
        if not isinstance(record, dict):
            raise BadInput(f"{where}: not a JSON object. Write a list of objects, or one on each line.")
        if position == 0:
            columns.require(list(record), where)
        # Writers leave out null fields, so a key that a later row lacks is an empty cell.
        cells = columns.renamed(record, where)
        yield number, cells | {name: None for name in columns.required if name not in cells}
