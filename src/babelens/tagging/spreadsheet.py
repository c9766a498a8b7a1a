"""Tags as a CSV file that a spreadsheet opens safely."""

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

from babelens.errors import BadInput
from babelens.images.formats import type_of
from babelens.machine import replacing
from babelens.tagging.tags import Tagged

COLUMNS = ("path", "id", "label", "confidence", "concept", "hierarchy", "untranslated")

# Excel in East Asian locales also starts a formula at the full-width signs.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
_STRAY_BYTE = re.compile(r"[\udc80-\udcff]")


def write_csv(photos: Iterable[Tagged], file: Path) -> int:
    """Write a row for each file and tag, and return the number of rows."""
    target = Path(os.path.realpath(file.expanduser()))
    if type_of(file.name) or type_of(target.name):
        raise BadInput(f"{file} names an image, which is never overwritten. Give a name that ends in .csv.")
    count = 0
    try:
        if target.exists() and not target.is_file():
            raise BadInput(f"{file} is not a regular file. Give a name that ends in .csv.")
        # Without the byte order mark, Excel reads the file in a legacy code page.
        with (
            replacing(target) as draft,
            draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream,
        ):
            table = csv.writer(stream)
            table.writerow(COLUMNS)
            for row in (row for photo in photos for row in _rows(photo)):
                table.writerow(map(_text, row))
                count += 1
    except OSError as error:
        raise BadInput(f"{file} cannot be written: {error.strerror or error}. Give another path.") from error
    return count


def _rows(photo: Tagged) -> list[tuple[str, ...]]:
    return [
        (
            str(path),
            photo.id,
            tag.label,
            f"{tag.confidence:.3f}",
            tag.concept or "",
            " > ".join([*tag.ancestors, tag.label]),
            str(tag.untranslated).lower(),
        )
        for path in photo.paths
        for tag in photo.tags
    ]


def _text(cell: str) -> str:
    cell = _STRAY_BYTE.sub(lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell
