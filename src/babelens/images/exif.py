"""Orientation and capture time.

Pillow's EXIF reader warns about or gives up on a damaged block, and refuses the TIFF dialects of
cameras. This one keeps whatever it reached, in silence.
"""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from io import BytesIO
from typing import IO

from PIL import Image
from PIL.ExifTags import Base

from babelens.images.source import read_at

_DATES = (Base.DateTimeOriginal, Base.DateTimeDigitized, Base.DateTime)
_DATE = re.compile(rb"(\d{4})\D(\d\d)\D(\d\d)(?:[ T](\d\d)\D(\d\d)(?::(\d\d))?)?")
_XMP_DATES = (b"exif:DateTimeOriginal", b"photoshop:DateCreated", b"xmp:CreateDate")
_XMP_ORIENTATION = re.compile(rb"tiff:Orientation(?:=[\"']|>)([1-8])")
_FIRST_PHOTOGRAPH = 1826
_UNSET_CLOCKS = (datetime(1904, 1, 1), datetime(1970, 1, 1), datetime(1980, 1, 1))


@dataclass
class Exif:
    orientation: int | None = None
    taken: datetime | None = None
    tags: set[int] = field(default_factory=set)


def of_tiff(file: IO[bytes], start: int = 0) -> Exif:
    """Read the TIFF structure at `start`: an EXIF block, a TIFF file or most RAW files."""
    exif, dates = Exif(), {}
    with suppress(struct.error, KeyError):
        head = read_at(file, start, 16)
        order = {b"II": "<", b"MM": ">"}[head[:2]]
        big = b"+" in head[2:4]
        word, count = (order + "Q", order + "Q") if big else (order + "I", order + "H")
        entry = struct.Struct(order + ("HHQ8s" if big else "HHI4s"))
        end = file.seek(0, 2)

        def follow(pointer: bytes, size: int) -> bytes:
            return read_at(file, min(start + struct.unpack_from(word, pointer)[0], end), size)

        directories = [head[8 if big else 4 :]]
        for pointer in directories:
            (entries,) = struct.unpack(count, follow(pointer, struct.calcsize(count)))
            table = file.read(min(entries, 1024) * entry.size)
            for tag, kind, _, value in entry.iter_unpack(table[: len(table) - len(table) % entry.size]):
                if tag == Base.Orientation and exif.orientation is None:
                    (number,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), value)
                    exif.orientation = number if 1 <= number <= 8 else 1
                elif tag == Base.ExifOffset and len(directories) == 1:
                    directories.append(value)
                elif tag in _DATES:
                    dates[tag] = _date(follow(value, 19))
                exif.tags.add(tag)
    if Base.Make not in exif.tags:
        dates.pop(Base.DateTime, None)  # without a camera, it is only the time of the last edit
    exif.taken = next(filter(None, map(dates.get, _DATES)), None)
    return exif


def of_image(image: Image.Image, file: IO[bytes]) -> Exif:
    """Read a loaded image's EXIF, and its XMP for what that leaves open."""
    block = image.info.get("exif")
    if profile := image.info.get("Raw profile type exif"):  # how ImageMagick stores it in a PNG
        with suppress(ValueError):
            block = block or bytes.fromhex("".join(profile.split("\n")[3:]))
    if image.format != "TIFF":
        file = BytesIO(block.removeprefix(b"Exif\0\0") if isinstance(block, bytes) else b"")
    exif = of_tiff(file)
    if isinstance(xmp := image.info.get("xmp"), bytes):
        if exif.orientation is None and (match := _XMP_ORIENTATION.search(xmp)):
            exif.orientation = int(match[1])
        for name in _XMP_DATES:
            exif.taken = exif.taken or _date(xmp.partition(name)[2][:21].lstrip(b"=\"'>"))
    return exif


def _date(text: bytes) -> datetime | None:
    if match := _DATE.match(text):
        year, month, day, hour, minute, second = map(int, match.groups(b"0"))
        with suppress(ValueError):
            date = datetime(year, month, day, hour, minute, second)
            if _FIRST_PHOTOGRAPH <= year <= datetime.now().year + 1 and date not in _UNSET_CLOCKS:
                return date
    return None
