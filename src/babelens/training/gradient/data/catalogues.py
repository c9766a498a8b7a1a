"""A catalogue as a data set: its captions are made from its columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from babelens.datasets import Dataset, SkippedRow
from babelens.datasets.layouts import Layout, find_layout
from babelens.datasets.layouts.captions import ALIASES
from babelens.datasets.samples import Record
from babelens.datasets.tables.columns import Columns
from babelens.errors import BadInput

_FIELD = re.compile(r"\{([^{}]+)\}")


def open_captioned(path: Path, templates: Sequence[str]) -> tuple[Dataset, list[str]]:
    """The data set, and notes on it. A table with neither captions nor templates gives its titles."""
    layout = find_layout(_table_or_folder(path.expanduser().absolute()))
    records = (row for row in layout.read(layout.files[0]) if isinstance(row, Record))
    columns = next((list(record.cells) for record in records), [])
    if templates:
        return Dataset(_with_captions(layout, columns, templates)), []
    titles = [name for end in ("title", "name") for name in columns if name.lower().endswith(end)]
    if "caption" in columns or "label" in columns or not titles:
        return Dataset(layout), []
    note = f"The column {titles[0]} serves as the captions. Set data.captions for others."
    return Dataset(_with_captions(layout, columns, ["{" + titles[0] + "}"])), [note]


def _table_or_folder(path: Path) -> Path:
    """A folder that has one catalogue and no captions stands for that catalogue."""
    catalogues = list(path.glob("catalog*.*"))
    return catalogues[0] if len(catalogues) == 1 and not any(path.glob("captions*")) else path


def _with_captions(layout: Layout, columns: list[str], templates: Sequence[str]) -> Layout:
    fields = [field for template in templates for field in _FIELD.findall(template)]
    # The reader has renamed such columns as `description`.
    renamed = {field: [name for name in ALIASES if field.lower() in ALIASES[name]] for field in fields}
    places = Columns((), renamed).find(columns)
    if missing := [field for field in fields if field not in places]:
        raise BadInput(
            f"data.captions names {{{missing[0]}}}, and {layout.files[0]} has {', '.join(columns)}."
        )

    def filled(template: str, record: Record) -> str | None:
        cells = {field: record.cells.get(columns[places[field]]) for field in _FIELD.findall(template)}
        if any(cell in (None, "") for cell in cells.values()):
            return None
        return _FIELD.sub(lambda field: str(cells[field[1]]), template)

    def read(file: Path) -> Iterator[Record | SkippedRow]:
        for record in layout.read(file):
            if isinstance(record, Record):
                captions = list(filter(None, (filled(template, record) for template in templates)))
                record = replace(record, cells=record.cells | {"caption": captions or None})
            yield record

    return replace(layout, read=read)
