"""Second attempts for files whose picture is sound, but whose wrapping a strict reader refuses."""

import os
from io import BytesIO
from typing import IO

from babelens.images import limits
from babelens.images.source import read_at


def png(file: IO[bytes]) -> BytesIO:
    """The file without its metadata chunks, where Pillow refuses a bad checksum or a long text."""
    bare = BytesIO()
    bare.write(read_at(file, 0, 8))
    while len(header := file.read(8)) == 8:
        length = int.from_bytes(header[:4]) + 4
        if header[4:] not in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"):
            file.seek(length, os.SEEK_CUR)
        elif bare.tell() + length < limits.MAX_MEMORY // 4:
            bare.write(header + file.read(length))
        else:
            break
    bare.seek(0)
    return bare


def avif(file: IO[bytes]) -> BytesIO:
    """The file without its EXIF, and with one property table where early encoders wrote two."""
    # Under a type that nobody knows, the item is passed over.
    data = bytearray(read_at(file, 0).replace(b"Exif", b"skip", 1))

    def number(offset: int) -> int:
        return int.from_bytes(data[offset : offset + 4])

    first = data.find(b"ipma") - 4
    second = first + number(first)
    if first > 0 and data[first + 4 : first + 12] == data[second + 4 : second + 12]:
        end = second + number(second)
        count = (number(first + 12) + number(second + 12)).to_bytes(4)
        entries = data[first + 16 : second] + data[second + 16 : end]
        # Padded to its old length, because the file holds absolute offsets.
        data[first:end] = (
            (end - first).to_bytes(4) + data[first + 4 : first + 12] + count + entries + bytes(16)
        )
    return BytesIO(data)
