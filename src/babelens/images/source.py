"""A file on disk and bytes in memory, read through one door."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO

from babelens.errors import BadImage
from babelens.images.formats import type_of


@contextmanager
def opened(source: Path | bytes) -> Iterator[IO[bytes]]:
    """A seekable stream. The system's failures, in opening or in reading, become `BadImage`."""
    try:
        with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            yield file
    except OSError as error:
        raise BadImage((error.strerror or str(error)).lower()) from error


def read_at(file: IO[bytes], offset: int, count: int = -1) -> bytes:
    file.seek(offset)
    return file.read(count)


def named_raw(source: Path | bytes) -> bool:
    return isinstance(source, Path) and type_of(source.name) == "raw"
