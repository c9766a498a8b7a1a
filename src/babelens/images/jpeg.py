"""JPEG, decoded at an eighth, a quarter or half of its size where that is enough."""

import os
from typing import IO

from PIL import Image, ImageChops
from PIL.JpegImagePlugin import JpegImageFile

from babelens.errors import BadImage
from babelens.images import limits
from babelens.images.source import read_at

MAX_LOST = 0.1
"""The share of its rows that a JPEG may lack."""


class Jpeg(JpegImageFile):
    """Reads to the end of the data, end marker or not. Of an MPO file it reads the first picture."""

    _rows_before_end: int | None = None

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file
        self.decodermaxblock = 1 << 20  # each block takes the interpreter lock once
        # Only a single scan of all channels streams. Otherwise libjpeg keeps every coefficient, at any scale.
        interleaved = read_at(file, file.tell() - 8 - 2 * self.layers, 2) == b"\xff\xda"
        self.coefficient_bytes = 0
        if self.info.get("progressive") or not interleaved:
            samples = [across * down for _, across, down, _ in self.layer]
            self.coefficient_bytes = 2 * self.width * self.height * sum(samples) // max(samples)
        limits.check_pixels(self.size, limits.MAX_JPEG_PIXELS)

    def _read_dpi_from_exif(self) -> None:
        """Skipped: this is where Pillow would stumble over a damaged EXIF block."""

    def load_read(self, read_bytes: int) -> bytes:
        data = self._file.read(read_bytes)
        if data or self._rows_before_end is not None:
            return data
        self._rows_before_end = _bottom(self.im.getbbox())
        return b"\xff\xd9"

    def load_end(self) -> None:
        if self._rows_before_end is None:
            return
        # libjpeg paints what it never got mid-grey, and makes up a pattern from a tail of zeros.
        picture = self._new(self.im)
        grey = Image.new(self.mode, self.size, (127 if self.mode == "CMYK" else 128,) * self.layers)
        rows = max(self._rows_before_end, _bottom(ImageChops.difference(picture, grey).getbbox()))
        size = self._file.seek(0, os.SEEK_END)
        tail = read_at(self._file, int(size * (1 - MAX_LOST)), 1 << 20)
        if rows < self.height * (1 - MAX_LOST) or (len(tail) > 256 and not any(tail)):
            raise BadImage("cut short")


def _bottom(box: tuple[int, int, int, int] | None) -> int:
    return box[3] if box else 0
