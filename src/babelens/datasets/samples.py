"""What a data set yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class ImageRef:
    """An image of a data set. References to one image are equal, however the rows spell its name."""

    name: str
    path: Path
    """The image file, or the archive or table that holds the image."""
    span: tuple[int, int] | None = None
    """Offset and size within a plain tar, so that a reference costs no memory."""
    data: bytes | None = field(default=None, compare=False, repr=False)

    def source(self) -> Path | bytes:
        if self.span is None:
            return self.path if self.data is None else self.data
        offset, size = self.span
        with self.path.open("rb") as archive:
            archive.seek(offset)
            return archive.read(size)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    image: ImageRef
    caption: str
    """As written, not normalised. Empty only in a labelled set."""
    lang: str | None = None
    split: str | None = None
    domain: str | None = None
    label: str | None = None
    pair: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    file: Path
    line: int
    """From 1. In Parquet, a JSON document or a tar, the position of the record."""

    def other_cells(self) -> dict[str, Any]:
        """Its row, but for the image, the caption and the language."""
        return {
            "split": self.split,
            "domain": self.domain,
            "label": self.label,
            "pair": self.pair,
            **self.extra,
        }


@dataclass(frozen=True, slots=True)
class SkippedRow:
    file: Path
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


@dataclass(frozen=True, slots=True)
class Record:
    """A row of any layout, with canonical column names, before it is checked."""

    file: Path
    line: int
    cells: dict[str, Any]
