"""The framing of JPEG, PNG, and the formats made of ISO boxes: HEIC, AVIF, JPEG XL, JPEG 2000 and CR3."""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

MOST_BYTES = 16 << 20
"""Of one block of metadata."""

MOST_BOXES = 1 << 16
_MOST_SEGMENTS = 4096
_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)


def read_at(file: IO[bytes], offset: int, count: int = -1) -> bytes:
    file.seek(offset)
    return file.read(count)


def jpeg_segments(file: IO[bytes], start: int = 0) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, and the offset and length of its body, up to that of the first scan."""
    position = start + 2
    for _ in range(_MOST_SEGMENTS):
        # Some writers leave padding between segments.
        marker = _JPEG_MARKER.match(read_at(file, position, 4))
        if not (marker := marker or _JPEG_MARKER.search(read_at(file, position, 1 << 16))):
            break
        length = max(int.from_bytes(marker[2]) - 2, 0)
        yield ord(marker[1]), position + marker.end(), length
        if marker[1] == b"\xda":
            break
        position += marker.end() + length


def png_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, and the offset and length of its body."""
    position = 8
    while len(header := read_at(file, position, 8)) == 8 and header[4:].isalpha():
        length = int.from_bytes(header[:4])
        yield header[4:], position + 8, length
        if header[4:] == b"IEND":
            break
        position += length + 12


@dataclass(frozen=True)
class FileBox:
    file: IO[bytes]
    kind: bytes
    start: int
    """Of its body."""
    end: int

    def read(self) -> bytes:
        return read_at(self.file, self.start, min(self.end - self.start, MOST_BYTES))

    def children(self, skip: int = 0) -> Iterator["FileBox"]:
        """The boxes that follow the first `skip` bytes of its body."""
        position = self.start + skip
        while position + 8 <= self.end:
            size, kind = struct.unpack(">I4s", read_at(self.file, position, 8))
            header = 8
            if size == 1:
                size, header = int.from_bytes(self.file.read(8)), 16
            end = min(position + size, self.end) if size else self.end
            if end < position + header:
                break
            yield FileBox(self.file, kind, position + header, end)
            position = end


def top_level(file: IO[bytes]) -> Iterator[FileBox]:
    return islice(FileBox(file, b"", 0, file.seek(0, os.SEEK_END)).children(), MOST_BOXES)
