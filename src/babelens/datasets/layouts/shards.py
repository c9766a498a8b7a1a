"""WebDataset shards: tar files in which the members of a sample share their name up to the first dot."""

import tarfile
import zlib
from collections.abc import Iterator
from io import BufferedReader
from itertools import groupby
from pathlib import Path
from typing import Any

from babelens.datasets.layouts.captions import COLUMNS
from babelens.datasets.samples import ImageRef, Record, SkippedRow
from babelens.datasets.tables import JSON
from babelens.datasets.tables.lines import MAX_LINE
from babelens.errors import BadInput, TooLarge
from babelens.images.formats import type_of

MAX_IMAGE = 256 << 20
"""Bytes. An image in a shard is read into memory whole."""

_TEXT_MEMBERS = {"txt": "caption", "text": "caption", "caption": "caption", "cls": "label", "lang": "lang"}


def read_shard(path: Path) -> Iterator[Record | SkippedRow]:
    try:
        with tarfile.open(path) as archive:
            members = (member for member in archive if member.isfile() and _split(member)[0][1])
            for number, (_, group) in enumerate(groupby(members, lambda member: _split(member)[0]), 1):
                try:
                    yield Record(path, number, _cells(path, archive, group))
                except TooLarge as error:
                    yield SkippedRow(path, number, str(error))
                except (ValueError, RecursionError) as error:
                    yield SkippedRow(path, number, f"unreadable text or JSON ({error})")
            # tarfile takes a cut between two members for the end, which a whole archive marks with zeros.
            if isinstance(archive.fileobj, BufferedReader):
                archive.fileobj.seek(archive.offset)
                if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise EOFError
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise BadInput(f"{path} is not a whole tar file. Copy or write it again.") from error


def _split(member: tarfile.TarInfo) -> tuple[tuple[str, str], str]:
    folder, _, name = member.name.rpartition("/")
    stem, _, extension = name.partition(".")
    return (folder, stem), extension.lower()


def _cells(path: Path, archive: tarfile.TarFile, members: Iterator[tarfile.TarInfo]) -> dict[str, Any]:
    def read(member: tarfile.TarInfo) -> bytes:
        file = archive.extractfile(member)
        return file.read() if file else b""

    metadata: dict[str, Any] = {}
    cells: dict[str, Any] = {"image": None}
    for member in members:
        extension = _split(member)[1]
        if type_of(member.name) and cells["image"] is None:
            if member.size > MAX_IMAGE:
                raise TooLarge(f"{member.name} has over {MAX_IMAGE >> 20} MiB")
            name = f"{path.name}/{member.name}"
            if isinstance(archive.fileobj, BufferedReader):  # Not compressed.
                cells["image"] = ImageRef(name, path, span=(member.offset_data, member.size))
            else:
                cells["image"] = ImageRef(name, path, data=read(member))
        elif extension == "json" or extension in _TEXT_MEMBERS:
            if member.size > MAX_LINE:
                raise TooLarge(f"{member.name} has over {MAX_LINE:,} bytes")
            text = read(member).decode("utf-8-sig")
            if extension != "json":
                cells[_TEXT_MEMBERS[extension]] = text
            elif isinstance(document := JSON.decode(text), dict):
                metadata = COLUMNS.renamed(document, member.name)
    return metadata | cells
