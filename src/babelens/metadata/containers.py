"""Where each file format keeps its EXIF, IPTC and XMP. The pixels are skipped, not read."""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice
from typing import IO

from babelens.metadata import boxes, heif
from babelens.metadata.boxes import MOST_BYTES, read_at
from babelens.metadata.exif import Directory, ExifTag, Tiff

_SCANNED_BYTES = 1 << 20
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_PHOTOSHOP = b"Photoshop 3.0\0"
_PNG_TEXTS = {
    b"XML:com.adobe.xmp": "xmp",
    b"Raw profile type xmp": "xmp",
    b"Raw profile type exif": "exif",
    b"Raw profile type APP1": "exif",
    b"Raw profile type iptc": "iptc",
}
_TIFF_HEADER = re.compile(rb"II\*\0|MM\0\*")
_METADATA_BOXES = (b"meta", b"moov", b"Exif", b"xml ", b"brob", b"uuid")
_MOST_BOXES = 16
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_XMP_ORIENTATION = re.compile(rb"tiff:Orientation(?:=[\"']|>)([1-8])")
_RULE_SET = 1
_IPTC_RESOURCE = b"8BIM\x04\x04"
_IPTC_RECORD = re.compile(rb"\x1c([\x01\x02])(.)([\x00-\x7f].)", re.DOTALL)


@dataclass
class Blocks:
    exif: Directory = field(default_factory=Directory)
    """The main directory and the camera's, as one."""
    gps: Directory = field(default_factory=Directory)
    iptc: bytes = b""
    xmp: bytes = b""
    """A packet, or bytes that may have one in them."""
    adobe_rgb: bool = False
    """Cameras say so in EXIF, and embed no profile."""

    @property
    def orientation(self) -> int:
        """EXIF's number, from 1 to 8."""
        if ExifTag.ORIENTATION not in self.exif and (match := _XMP_ORIENTATION.search(self.xmp)):
            return int(match[1])
        number = self.exif.integer(ExifTag.ORIENTATION)
        return number if 1 <= number <= 8 else 1

    def iptc_records(self) -> Iterator[tuple[int, bytes]]:
        """The number and value of each data set in IPTC's application record."""
        position = 0
        while record := _IPTC_RECORD.search(self.iptc, position):
            position = record.end() + int.from_bytes(record[3])
            if record[1] == b"\x02":
                yield ord(record[2]), self.iptc[record.end() : position]


def read_blocks(file: IO[bytes]) -> Blocks:
    """Of a damaged file, the blocks before the damage."""
    blocks, head = Blocks(), read_at(file, 0, 96)
    with suppress(struct.error, zlib.error, ValueError, IndexError):
        if head.startswith(b"\xff\xd8"):
            _jpeg(blocks, file, 0)
        elif head.startswith(b"FUJIFILM"):  # Its RAW files have theirs in the preview.
            _jpeg(blocks, file, int.from_bytes(head[84:88]))
        elif head.startswith(b"\x89PNG"):
            _png(blocks, file)
        elif head.startswith(b"RIFF"):
            _webp(blocks, file)
        elif head.startswith((b"II", b"MM")):
            _add_tiff(blocks, Tiff(file))
        elif head[4:8] in (b"ftyp", b"JXL ", b"jP  "):
            _boxed(blocks, file)
        elif head.startswith((b"GIF8", b"\0MRM")):  # XMP packets are made to be found by scanning.
            blocks.xmp = read_at(file, 0, _SCANNED_BYTES)
            if head.startswith(b"\0MRM"):
                _add_exif(blocks, blocks.xmp.partition(b"\0TTW")[2])
    return blocks


def _add_tiff(blocks: Blocks, tiff: Tiff) -> None:
    blocks.exif = tags = tiff.first
    blocks.gps = tiff.directory(tags.integer(ExifTag.GPS))
    tags.values = tiff.directory(tags.integer(ExifTag.EXIF)).values | tags.values
    blocks.adobe_rgb = tiff.directory(tags.integer(ExifTag.INTEROPERABILITY)).text(_RULE_SET) == "R03"
    blocks.xmp = blocks.xmp or tags.data(ExifTag.XMP)
    blocks.iptc = blocks.iptc or tags.data(ExifTag.IPTC) or _iptc_resource(tags.data(ExifTag.PHOTOSHOP))


def _add_exif(blocks: Blocks, block: bytes) -> None:
    """Each format puts a few bytes of its own before the TIFF header. Of two blocks, the first counts."""
    if not blocks.exif.values and (header := _TIFF_HEADER.search(block)):
        _add_tiff(blocks, Tiff(BytesIO(block), header.start()))


def _iptc_resource(photoshop: bytes) -> bytes:
    if not (resource := photoshop.partition(_IPTC_RESOURCE)[2]):
        return b""
    start = (resource[0] + 2) // 2 * 2 + 4  # After a name that is padded to an even length, and a size.
    return resource[start : start + int.from_bytes(resource[start - 4 : start])]


def _jpeg(blocks: Blocks, file: IO[bytes], start: int) -> None:
    photoshop = bytearray()
    for marker, offset, length in boxes.jpeg_segments(file, start):
        body = read_at(file, offset, length) if marker in (0xE1, 0xED) else b""
        if body.startswith(b"Exif\0"):
            _add_exif(blocks, body)
        elif body.startswith(_JPEG_XMP):
            blocks.xmp = body
        elif body.startswith(_JPEG_PHOTOSHOP) and len(photoshop) < MOST_BYTES:
            photoshop += body.removeprefix(_JPEG_PHOTOSHOP)
    blocks.iptc = _iptc_resource(bytes(photoshop)) or blocks.iptc


def _png(blocks: Blocks, file: IO[bytes]) -> None:
    texts: dict[bytes, tuple[bytes, bytes]] = {}
    for kind, start, length in boxes.png_chunks(file):
        if kind == b"eXIf":
            _add_exif(blocks, read_at(file, start, min(length, MOST_BYTES)))
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            name, _, body = read_at(file, start, min(length, MOST_BYTES)).partition(b"\0")
            if name in _PNG_TEXTS:
                texts.setdefault(name, (kind, body))
    for name, (kind, body) in texts.items():
        block = _png_text(kind, body)
        if name.startswith(b"Raw profile"):  # ImageMagick's way: in hex, after three lines of header.
            block = bytes.fromhex(block.split(b"\n", 3)[3].decode())
        if _PNG_TEXTS[name] == "exif":
            _add_exif(blocks, block)
        elif _PNG_TEXTS[name] == "iptc":
            blocks.iptc = _iptc_resource(block) or block
        else:
            blocks.xmp = block


def _png_text(kind: bytes, body: bytes) -> bytes:
    if kind == b"iTXt":  # Two flags, a language and a translated name come first.
        compressed, text = bool(body[0]), body[2:].split(b"\0", 2)[2]
    else:
        compressed, text = (True, body[1:]) if kind == b"zTXt" else (False, body)
    return zlib.decompressobj().decompress(text, MOST_BYTES) if compressed else text


def _webp(blocks: Blocks, file: IO[bytes]) -> None:
    position, end = 12, file.seek(0, os.SEEK_END)
    while position < end:
        kind, length = struct.unpack("<4sI", read_at(file, position, 8))
        if kind == b"EXIF":
            _add_exif(blocks, file.read(min(length, MOST_BYTES)))
        elif kind == b"XMP ":
            blocks.xmp = file.read(min(length, MOST_BYTES))
        elif not kind.isascii() or b"\0" in kind:
            break
        position += 8 + length + length % 2


def _boxed(blocks: Blocks, file: IO[bytes]) -> None:
    """HEIC, AVIF, JPEG XL, JPEG 2000 and Canon's CR3."""
    for box in islice((box for box in boxes.top_level(file) if box.kind in _METADATA_BOXES), _MOST_BOXES):
        if box.kind == b"meta":
            items = heif.Items(box)
            _add_exif(blocks, items.about_picture(b"Exif"))
            blocks.xmp = items.about_picture(b"mime")
        elif box.kind == b"moov":
            _canon(blocks, box.read())
        else:
            kind, body = _unpacked(box.read()) if box.kind == b"brob" else (box.kind, box.read())
            if kind == b"Exif" or body.startswith(b"JpgTiffExif->JP2"):
                _add_exif(blocks, body)
            elif kind == b"xml " or body.startswith(_XMP_UUID):
                blocks.xmp = body


def _unpacked(box: bytes) -> tuple[bytes, bytes]:
    """The type and body of one of JPEG XL's compressed boxes."""
    from imagecodecs import BrotliError, brotli_decode

    try:
        return box[:4], bytes(brotli_decode(box[4:], out=MOST_BYTES))
    except BrotliError:
        return b"", b""


def _canon(blocks: Blocks, header: bytes) -> None:
    """A CR3 file has a TIFF structure of its own for each directory."""
    main, camera, gps = (
        Tiff(BytesIO(header.partition(name)[2])).first for name in (b"CMT1", b"CMT2", b"CMT4")
    )
    if main.values or camera.values:
        main.values |= camera.values
        blocks.exif, blocks.gps = main, gps
