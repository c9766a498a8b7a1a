"""Every format but camera RAW: tell it by its signature, and decode no more of it than is needed.

The plug-ins' classes are used directly. `Image.open` would try other formats too, and would apply a pixel
limit that can only be changed for the whole process.
"""

import os
import re
from contextlib import closing
from typing import IO, Any

from PIL import BmpImagePlugin, GifImagePlugin, Image, ImageFile, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base

from babelens.errors import BadImage
from babelens.images import exif, limits, repairs
from babelens.images.jpeg import Jpeg
from babelens.images.photo import Photo, upright
from babelens.images.source import read_at
from babelens.images.tones import small_rgb

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "webp": rb"RIFF....WEBP",
    "gif": rb"GIF8[79]a",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "bmp": rb"BM.{13}\0\0\0",
    "avif": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "heic": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "jp2": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%b>%b)" % (k.encode(), v) for k, v in _SIGNATURES.items()), re.DOTALL)
# Peak bytes per decoded pixel where the codec keeps copies of its own beside Pillow's.
_COSTS = {"webp": 16, "avif": 13, "heic": 10, "jp2": 24}
_READ_ON_OPENING = ("webp", "avif", "heic")


def kind_of(head: bytes) -> str | None:
    match = _SIGNATURE.match(head)
    return match.lastgroup if match else None


def read(file: IO[bytes], side: int) -> Photo:
    pixels, size, tags = read_stored(file, side)
    return upright(pixels, size, tags.orientation, tags.taken)


def read_stored(file: IO[bytes], side: int) -> tuple[Image.Image, tuple[int, int], exif.Exif]:
    """Reduced RGB pixels and the full size, both before the orientation that comes with them."""
    kind = kind_of(read_at(file, 0, 64))
    if kind is None:
        raise BadImage("not an image")
    if kind in _READ_ON_OPENING:
        limits.check_length(file.seek(0, os.SEEK_END))
    file.seek(0)
    image = _open(kind, file)
    size = image.size
    memory = _plan(kind, image, file, side)
    # Closed before the reservation ends, so that the next thread finds the memory free.
    with limits.reserved(size, memory), closing(image):
        image.load()
        tags = exif.of_image(image, file)
        pixels = small_rgb(image, side)
        vars(image).pop("_decoder", None)  # WebP and AVIF keep their buffers past `close`
    if kind == "heic":
        tags.orientation = None  # libheif has applied the container's rotation, which EXIF only repeats
    return pixels, size, tags


def _open(kind: str, file: IO[bytes]) -> Any:
    match kind:
        case "jpeg":
            return Jpeg(file)
        case "png":
            try:
                return PngImagePlugin.PngImageFile(file)
            except (SyntaxError, ValueError):
                return PngImagePlugin.PngImageFile(repairs.png(file))
        case "gif":
            return GifImagePlugin.GifImageFile(file)
        case "tiff":
            return _Tiff(file)
        case "bmp":
            return BmpImagePlugin.BmpImageFile(file)
        case "webp":
            from PIL.WebPImagePlugin import WebPImageFile

            return WebPImageFile(file)
        case "jp2":
            from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

            return Jpeg2KImageFile(file)
        case "avif":
            from PIL.AvifImagePlugin import AvifImageFile

            try:
                return AvifImageFile(file)
            except Exception:
                return AvifImageFile(repairs.avif(file))
        case _:
            from pillow_heif.as_plugin import HeifImageFile

            return HeifImageFile(file)  # type: ignore[no-untyped-call]


def _plan(kind: str, image: Any, file: IO[bytes], side: int) -> int:
    """Choose the cheapest decoding that gives `side`, and return the bytes of memory that it will take."""
    if isinstance(image, Jpeg):
        return image.plan(side)
    limits.check_pixels(image.size, limits.MAX_PIXELS)
    image.draft(None, (side, side))  # a HEIC's thumbnail, if it is a large enough copy of the picture
    pixels: int = image.width * image.height
    length = file.seek(0, os.SEEK_END)
    cost = _COSTS.get(kind) or (1 if image.mode in ("1", "L", "P") else 2 if ";16" in image.mode else 4)
    if kind == "jp2":
        return length + pixels // 2 + (cost * pixels >> 2 * _reduce_jp2(image, file, side))
    if kind == "tiff" and image.use_load_libtiff:
        # libtiff maps the file and unpacks one strip at a time, which can be the whole picture.
        rows = image.tag_v2.get(Base.TileLength) or image.tag_v2.get(Base.RowsPerStrip)
        bits = max(image.tag_v2.get(Base.BitsPerSample, (1,))) * len(image.getbands())
        return int(length + cost * pixels + image.width * min(rows or image.height, image.height) * bits // 8)
    return cost * pixels


def _reduce_jp2(image: Any, file: IO[bytes], side: int) -> int:
    """Leave out as many wavelet levels as the file has and `side` allows, and return that number."""
    head = read_at(file, 0, 1 << 20)
    style = re.search(rb"\xff\x52\0.{6}(.)", head[max(head.find(b"\xff\x4f\xff\x51"), 0) :], re.DOTALL)
    levels: int = min(style[1][0] if style else 0, max(min(image.size) // side, 1).bit_length() - 1)
    image.reduce = levels
    # Pillow rounds the reduced size to the nearest, and fails when OpenJPEG, which rounds up, disagrees.
    image._size = tuple(length + -length % (1 << levels) for length in image.size)
    return levels


class _Tiff(TiffImagePlugin.TiffImageFile):
    """Loads as stored. Pillow's own would parse all EXIF, and turn the picture at full size."""

    def _setup(self) -> None:
        # Pillow has no mode for 16-bit Lab, but unpacks it like RGB, to be reinterpreted once loaded.
        tags = self.tag_v2
        self._deep_lab = tags.get(Base.PhotometricInterpretation) == 8 and 16 in tags[Base.BitsPerSample]
        if self._deep_lab:
            tags[Base.PhotometricInterpretation] = 2
        super()._setup()
        self._size = self._tile_size

    def load_prepare(self) -> None:
        ImageFile.ImageFile.load_prepare(self)

    def load_end(self) -> None:
        if self._deep_lab:
            picture = self._new(self.im)
            for top in range(0, self.height, 256):
                band = picture.crop((0, top, self.width, min(top + 256, self.height))).convert("RGB")
                picture.paste(Image.frombytes("LAB", band.size, band.tobytes()).convert("RGB"), (0, top))
