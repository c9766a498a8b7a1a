"""JPEG, decoded at an eighth, a quarter or half of its size where that is enough."""

import os
from typing import IO, Any

from PIL import Image, ImageChops
from PIL.JpegImagePlugin import JpegImageFile

from babelens.errors import BadImage, ImageTooLarge
from babelens.images import limits
from babelens.images.progressive import block_means, count_scans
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
        self._header_end = file.tell()
        self._full_size = self.size
        self._means_only = False

    def plan(self, side: int) -> int:
        """Choose how to decode for `side`, and return the bytes of memory that it will take."""
        limits.check_pixels(self.size, limits.MAX_JPEG_PIXELS)
        samples = [across * down for _, across, down, _ in self.layer]
        coefficients = 2 * self.width * self.height * sum(samples) // max(samples)
        eighth = min(self.size) >= 8 * side
        if self.quantization:  # lossless files have none, and libjpeg cannot scale them
            self.draft(None, (side, side))
        memory = 4 * self.width * self.height
        progressive = "progressive" in self.info
        if progressive and eighth and self.layers < 4 and memory + coefficients > limits.MAX_MEMORY:
            self._means_only = True
            return 6 * memory + self._file.seek(0, os.SEEK_END)
        # Only a single scan of all channels streams. Otherwise libjpeg keeps every coefficient, at any scale.
        interleaved = read_at(self._file, self._header_end - 8 - 2 * self.layers, 2) == b"\xff\xda"
        return 3 * memory if interleaved and not progressive else memory + coefficients

    def load(self) -> Any:
        if "progressive" in self.info and self.tile:
            self._check_scans()
        if self._means_only and self.tile:
            self.im, self.tile = block_means(self, self._full_size, read_at(self._file, 0)).im, []
        return super().load()

    def _check_scans(self) -> None:
        limits.check_length(self._file.seek(0, os.SEEK_END))
        if count_scans(read_at(self._file, 0), limits.MAX_SCANS + 1) > limits.MAX_SCANS:
            raise ImageTooLarge(f"past the limit of {limits.MAX_SCANS} progressive scans; save it again")

    def _read_dpi_from_exif(self) -> None:
        """Skipped: this is where Pillow would stumble over a damaged EXIF block."""

    def load_read(self, read_bytes: int) -> bytes:
        data = self._file.read(read_bytes)
        if data or self._rows_before_end is not None:
            return data
        self._rows_before_end = _bottom(self.im.getbbox())
        return b"\xff\xd9"

    def load_end(self) -> None:
        if self._ends_in_zeros() or self._rows_read() < self.height * (1 - MAX_LOST):
            raise BadImage("cut short")

    def _rows_read(self) -> int:
        if self._rows_before_end is None:
            return self.height
        # libjpeg paints what it never got mid-grey.
        grey = Image.new(self.mode, self.size, (127 if self.mode == "CMYK" else 128,) * self.layers)
        return max(self._rows_before_end, _bottom(ImageChops.difference(self._new(self.im), grey).getbbox()))

    def _ends_in_zeros(self) -> bool:
        """An interrupted copy can have its full length, and libjpeg makes up a pattern from the zeros."""
        size = self._file.seek(0, os.SEEK_END)
        lost = max(int(size * MAX_LOST), 256)
        if size < lost or any(read_at(self._file, size - 16)):
            return False
        self._file.seek(self._header_end)
        zeros, last = 0, b""
        while block := self._file.read(1 << 20):
            if b"\xff\xd9" in last + block:  # mere padding, after the end marker
                return False
            data, last = block.rstrip(b"\0"), block[-1:]
            zeros = len(block) - len(data) + (0 if data else zeros)
        return zeros > lost


def _bottom(box: tuple[int, int, int, int] | None) -> int:
    return box[3] if box else 0
