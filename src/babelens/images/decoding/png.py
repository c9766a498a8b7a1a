"""Large photos in PNG, in little more than half of Pillow's time and twice its memory."""

import math
import os
import struct
from typing import IO, Any

import numpy as np
from PIL import Image

from babelens.metadata.boxes import png_chunks, read_at
from babelens.vectors import Array

_Buffer = Any
"""An array of bytes. imagecodecs takes any buffer, though its type stubs name only a few."""

_PIXELS = range(1_000_000, 40_000_000)
_HEAD = 33
"""The bytes of the signature and the IHDR chunk."""
_END = b"\0\0\0\0IEND\xaeB`\x82"


def is_large_photo(image: Image.Image, file: IO[bytes], length: int) -> bool:
    """Whether `pixels` takes this PNG file of `length` bytes."""
    if image.mode not in ("RGB", "RGBA") or image.info.keys() & {"transparency", "interlace"}:
        return False
    count, bits = image.width * image.height, read_at(file, 24, 1)[0]
    return bits == 8 and count in _PIXELS and length < 5 * count


def pixels(image: Image.Image, file: IO[bytes]) -> Array | None:
    """None for a damaged file, of which Pillow may forgive more.

    Inflating takes most of a PNG decoder's time. libdeflate does it three times as fast as their zlib, so
    libspng is given a copy of the file that is no longer compressed.
    """
    from imagecodecs import DeflateError, SpngError, deflate_decode, spng_decode

    shape = (image.height, image.width, len(image.mode))
    size = math.prod(shape) + image.height  # Each row starts with its filter's number.
    # The system zeroes fresh memory first, so each buffer is used twice.
    rows, chunks = _buffer(size), _buffer(max(size + size // 500, file.seek(0, os.SEEK_END)))
    try:
        copy = _uncompressed(file, deflate_decode(_read_stream(file, chunks), out=rows), chunks)
        return np.asarray(spng_decode(copy, out=rows[: math.prod(shape)].reshape(shape)))
    except (DeflateError, SpngError):
        return None


def _read_stream(file: Any, out: _Buffer) -> _Buffer:
    end = 0
    for kind, start, length in png_chunks(file):
        if kind == b"IDAT":
            file.seek(start)
            end += file.readinto(out[end : end + length])
    return out[:end]


def _uncompressed(file: IO[bytes], rows: _Buffer, out: _Buffer) -> _Buffer:
    from imagecodecs import deflate_crc32, deflate_encode

    start = _HEAD + 8
    end = start + len(deflate_encode(rows, level=0, out=out[start:]))
    out.data[:start] = read_at(file, 0, _HEAD) + struct.pack(">I4s", end - start, b"IDAT")
    tail = struct.pack(">I", deflate_crc32(out[start - 4 : end])) + _END
    out.data[end : end + len(tail)] = tail
    return out[: end + len(tail)]


def _buffer(size: int) -> _Buffer:
    """NumPy asks for huge pages, where a bytes object would take a page fault for every 4 KB."""
    return np.empty(size, np.uint8)
