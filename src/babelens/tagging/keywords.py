"""What a photo already says about itself, in its sidecars and in its own file. No pixels are decoded."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import IO, Any

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from babelens.errors import BadImage, BadInput
from babelens.images.jpeg import Jpeg
from babelens.images.readers import kind_of
from babelens.images.source import opened, read_at
from babelens.tagging.xmp import HIERARCHIES, SUBJECT, Xmp

_SUFFIXES = ["." + "".join(letters) for letters in product("xX", "mM", "pP")]
_SCANNED_BYTES = 1 << 20
_PACKET = re.compile(rb"<(x:x[am]pmeta|rdf:RDF)\b")
_IPTC_RECORD = re.compile(rb"\x1c([\x01\x02].)([\x00-\x7f].)", re.DOTALL)
_IPTC_KEYWORD, _IPTC_DATE, _IPTC_TIME = b"\x02\x19", b"\x02\x37", b"\x02\x3c"
_EXIF_DATES = {
    "exif:DateTimeOriginal": (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    "xmp:CreateDate": (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
}


def read_keywords(path: Path) -> list[str]:
    """Each keyword once, the sidecars' first; of a hierarchy, the last level. No file makes it raise."""
    documents = []
    for base in (path.name, path.stem):
        with suppress(OSError, ValueError):
            documents.append(Xmp.read(sidecar_named(path.parent, base)))
    with suppress(OSError, ValueError):
        documents.append(embedded(path, lenient=True))
    return list(dict.fromkeys(word for xmp in documents for word in _keywords(xmp) if word))


def _keywords(xmp: Xmp) -> Iterator[str]:
    yield from (flat := xmp.values(SUBJECT))
    for name, separator in HIERARCHIES.items():
        for entry in xmp.values(name):
            if (leaf := entry.rpartition(separator)[2].strip()) not in {as_level(w, separator) for w in flat}:
                yield leaf


def as_level(label: str, separator: str) -> str:
    """Neither hierarchy can escape its separator, so one inside a label becomes a look-alike."""
    return label.replace(separator, {"|": "¦", "/": "∕"}[separator])


def sidecar_named(folder: Path, base: str) -> Path:
    """`base`.xmp, with the extension in whichever case it already has on disk."""
    names = [folder / (base + suffix) for suffix in _SUFFIXES]
    return next(filter(os.path.lexists, names), names[0])


def embedded(path: Path, *, lenient: bool = False) -> Xmp:
    """A file's XMP, with its IPTC keywords and, where XMP has none, its other dates and rating.

    XMP that does not parse raises `BadInput`, or with `lenient` counts as none.
    """
    if not path.is_file():
        raise BadImage("missing")
    blocks: dict[str, Any] = {}
    tags: dict[int, Any] = {}
    with opened(path) as file, warnings.catch_warnings(action="ignore"):
        head = file.read(_SCANNED_BYTES)
        with suppress(Exception):  # Parsers raise every kind of exception. What came before it is kept.
            blocks.update(_blocks(file, kind_of(head[:64])))
        with suppress(Exception):
            tags.update(_exif(file, head, blocks.get("exif")))
    try:
        xmp = _packet(_bytes(blocks.get("xmp") or tags.get(Base.XMLPacket)) or (b"" if blocks else head))
    except BadInput as error:
        if not lenient:
            raise BadInput(f"the photo embeds {error}") from error
        xmp = Xmp()
    _add_exif(xmp, tags)
    _add_iptc(xmp, _bytes(blocks.get("iptc") or tags.get(Base.IPTCNAA)))
    return xmp


def _blocks(file: IO[bytes], kind: str | None) -> Iterator[tuple[str, Any]]:
    """The xmp, exif and iptc blocks of the formats that Pillow knows its way around."""
    file.seek(0)
    if kind == "jpeg":
        info = Jpeg(file).info
        yield from [("xmp", info.get("xmp")), ("exif", info.get("exif"))]
        yield "iptc", info.get("photoshop", {}).get(0x0404)
    elif kind == "png":
        yield from _png_blocks(file)
    elif kind == "heic":
        from pillow_heif import open_heif

        yield from open_heif(file).info.items()
    elif kind in ("webp", "avif"):
        yield from ((str(key), block) for key, block in Image.open(file, formats=[kind]).info.items())


def _png_blocks(file: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Pillow itself reaches the chunks behind the pixels only by decoding those."""
    file.seek(8)
    stream = PngImagePlugin.PngStream(file)
    with suppress(Exception):
        while (chunk := stream.read())[0] != b"IEND":
            if chunk[0] in (b"iTXt", b"zTXt", b"tEXt", b"eXIf"):
                stream.call(*chunk)
            file.seek(chunk[1] + chunk[2] + 4)
    for name in ("xmp", "exif", "iptc"):
        profile = stream.im_text.get(f"Raw profile type {name}", "")  # ImageMagick's way: hex, after a header
        yield name, stream.im_info.get(name) or bytes.fromhex("".join(profile.split("\n")[3:]))


def _exif(file: IO[bytes], head: bytes, block: bytes | None) -> Iterator[tuple[int, Any]]:
    tags = Image.Exif()
    if block:
        tags.load(block)
    elif head.startswith((b"II*", b"MM\0", b"II+")):
        file.seek(0)
        tags.load_from_fp(file)
    elif box := re.search(rb"(?:^|CMT2|Exif\0\0|\0TTW....)(II|MM)", head, re.DOTALL):
        # RAW files that wrap a TIFF structure, or give it a magic number of their own.
        magic = b"II*\0" if box[1] == b"II" else b"MM\0*"
        tags.load_from_fp(BytesIO(magic + read_at(file, box.start(1) + 4, _SCANNED_BYTES)))
    wanted = [Base.XMLPacket, Base.Rating, *(tag for date in _EXIF_DATES.values() for tag in date)]
    # IPTC is often declared as numbers, so its bytes are taken as they are stored.
    yield Base.IPTCNAA, getattr(tags._info, "_tagdata", {}).get(Base.IPTCNAA)
    yield from ((tag, tags[tag]) for tag in wanted if tag in tags)
    yield from tags.get_ifd(IFD.Exif).items()


def _bytes(block: object) -> bytes:
    if isinstance(block, tuple) and len(block) == 1:
        return _bytes(block[0])
    return block if isinstance(block, bytes) else block.encode() if isinstance(block, str) else b""


def _packet(data: bytes) -> Xmp:
    """The XMP within padding, or within a file of unknown structure: packets are made to be scanned for."""
    if not (start := _PACKET.search(data)):
        return Xmp()
    body, closing, _ = data[start.start() :].partition(b"</%b>" % start[1])
    return Xmp(body + closing)


def _add_exif(xmp: Xmp, tags: Mapping[int, Any]) -> None:
    if tags.get(Base.Rating) in range(1, 6):
        xmp.setdefault("xmp:Rating", str(int(tags[Base.Rating])))
    for name, parts in _EXIF_DATES.items():
        date, fraction, zone = (str(tags.get(part, "")).strip("\0 ") for part in parts)
        with suppress(ValueError):
            # Without its fraction and zone, the copy would shift the date that it stands in for.
            stamp = datetime.strptime(date, "%Y:%m:%d %H:%M:%S").isoformat()
            stamp += f".{fraction}" if re.fullmatch("[0-9]+", fraction) else ""
            xmp.setdefault(name, stamp + (zone if re.fullmatch("[+-][0-9]{2}:[0-9]{2}", zone) else ""))


def _add_iptc(xmp: Xmp, block: bytes) -> None:
    records, position = [], 0
    while record := _IPTC_RECORD.search(block, position):
        position = record.end() + int.from_bytes(record[2])
        records.append((record[1], _decoded(block[record.end() : position])))
    full = xmp.values(SUBJECT)
    # IPTC cuts a keyword at 64 bytes, where XMP has all of it.
    cut = {word.encode()[:64].decode(errors="ignore") for word in full}
    xmp.extend(SUBJECT, (text for key, text in records if key == _IPTC_KEYWORD and text not in cut))
    fields = dict(records)
    with suppress(KeyError, ValueError):
        if _IPTC_TIME in fields and not xmp.values("exif:DateTimeOriginal"):
            stamp = datetime.fromisoformat(f"{fields[_IPTC_DATE]}T{fields[_IPTC_TIME]}")
            xmp.setdefault("photoshop:DateCreated", stamp.isoformat())


def _decoded(text: bytes) -> str:
    """Many writers leave out IPTC's character set marker, so the bytes have to tell."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")
