"""The one data-set reader, for evaluation, training and curation."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from babelens.datasets.image_names import ImageNames
from babelens.datasets.labels import read_labels
from babelens.datasets.layouts import Layout, find_layout
from babelens.datasets.layouts.captions import ALIASES
from babelens.datasets.samples import ImageRef, Record, Sample, SkippedRow
from babelens.datasets.splits import usual_name
from babelens.datasets.tables.columns import image_in
from babelens.digests import short_digest
from babelens.errors import BadInput
from babelens.text.languages import UNKNOWN, language_tag


def read_dataset(path: Path) -> "Dataset":
    """Open a data set by its folder or its table."""
    return Dataset(find_layout(Path(os.path.normpath(path.expanduser().absolute()))))


class Dataset:
    """Streams samples in file order, as often as it is iterated.

    `found` and `skipped` describe the latest pass: the samples yielded plus those skipped make `found`.
    """

    def __init__(self, layout: Layout) -> None:
        self.root = layout.root
        self.files = layout.files
        self.found = 0
        self.skipped: list[SkippedRow] = []
        self._read = layout.read
        self.labelled = self._has_only_labels()

    @cached_property
    def classes(self) -> list[str]:
        """The labels in `classes.txt`, which may include some that no image has. Empty without that file."""
        listing = self.root / "classes.txt"
        return [path[-1] for path in read_labels(listing)] if listing.is_file() else []

    def __iter__(self) -> Iterator[Sample]:
        self.found, self.skipped = 0, []
        for outcome in self.outcomes():
            self.found += 1
            if isinstance(outcome, SkippedRow):
                self.skipped.append(outcome)
            else:
                yield outcome

    def outcomes(self) -> Iterator[Sample | SkippedRow]:
        """Every row in its place, with nothing held back in memory."""
        for record in self._records():
            if isinstance(record, SkippedRow):
                yield record
            else:
                yield from self._samples(record)

    @cached_property
    def _images(self) -> ImageNames:
        return ImageNames(self.root)

    def _records(self) -> Iterator[Record | SkippedRow]:
        for file in self.files:
            for record in self._read(file):
                # open_clip's tables keep their captions under `title`.
                if isinstance(record, Record) and not record.cells.keys() & {"caption", "label"}:
                    titles = [name for name in record.cells if name.lower() == "title"]
                    if titles:
                        record.cells["caption"] = record.cells.pop(titles[0])
                yield record

    def _has_only_labels(self) -> bool:
        first: Record | SkippedRow | None = None
        for record in self._records():
            if isinstance(record, Record) and record.cells.keys() & {"caption", "label"}:
                return "caption" not in record.cells
            first = first or record
        if isinstance(first, Record):
            raise BadInput(
                f"{first.file} has no `caption` or `label` column among {list(first.cells)}. "
                "Give the column of texts one of those names."
            )
        raise BadInput(f"{first or self.files[0]}: no rows to read. Add one for each image and its caption.")

    def _samples(self, record: Record) -> Iterator[Sample | SkippedRow]:
        column = "label" if self.labelled else "caption"
        texts = record.cells.get(column)
        for text in texts if isinstance(texts, list) and texts else [texts]:
            try:
                if _text(text, column) is None:
                    raise BadInput(f"no {column}")
                yield self._sample(record, record.cells | {column: text})
            except BadInput as error:
                yield SkippedRow(record.file, record.line, str(error))

    def _sample(self, record: Record, cells: dict[str, Any]) -> Sample:
        if isinstance(cells.get("label"), list):  # Beside a caption, they are only carried along.
            cells["labels"] = cells.pop("label")
        caption, lang, split, domain, label, pair = (
            _text(cells.get(name), name) for name in ("caption", "lang", "split", "domain", "label", "pair")
        )
        return Sample(
            image=self._image(record),
            caption=caption or "",
            lang=None if lang is None or lang == UNKNOWN else language_tag(lang),
            split=split and usual_name(split),
            domain=domain,
            label=label,
            pair=pair,
            extra={name: cell for name, cell in cells.items() if name not in ALIASES},
            file=record.file,
            line=record.line,
        )

    def _image(self, record: Record) -> ImageRef:
        cell = image_in(record.cells.get("image"))
        if isinstance(cell, ImageRef):
            return cell
        if isinstance(cell, bytes):
            # Named by content, so that the rows of one image share a reference.
            return ImageRef(short_digest(cell, 32), self.root, data=cell)
        if name := _text(cell, "image"):
            return self._images.find(name)
        raise BadInput("no image")


def _text(cell: object, column: str) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if not isinstance(cell, str | int | float):
        raise BadInput(f"the {column} is a {type(cell).__name__}, not text")
    return str(cell).strip() or None
