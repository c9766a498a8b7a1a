"""Every format but camera RAW: tell it by its signature, and decode no more of it than is needed.

Pillow's plug-ins are used directly. `Image.open` would try other formats too, and would apply a pixel
limit that can only be changed for the whole process.
"""

import os
import re
from contextlib import closing
from io import BytesIO
from typing import IO, Any

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, PngImagePlugin
from PIL.ExifTags import Base

from babelens.errors import BadImage
from babelens.images import limits
from babelens.images.decoding import colour, jpeg_xl, png, repairs
from babelens.images.decoding.jpeg import Jpeg
from babelens.images.decoding.photo import Unturned
from babelens.images.decoding.tiff import TiffPicture
from babelens.images.decoding.tones import small_image, small_rgb
from babelens.images.formats import kind_of
from babelens.machine import installed_extras
from babelens.metadata.boxes import read_at
from babelens.metadata.containers import read_blocks
from babelens.metadata.exif import ExifTag, Tiff

# Peak bytes per decoded pixel where the codec keeps copies of its own beside Pillow's.
_COSTS = {"webp": 16, "avif": 13, "heic": 10, "jp2": 24}
_READ_ON_OPENING = ("webp", "avif", "heic")
_LARGER_THAN_THUMBNAILS = 4_000_000
"""Pixels."""


def read(file: IO[bytes], side: int) -> Unturned:
    kind = _kind(file)
    if kind == "jpeg":
        return Jpeg(file).read(side)
    if kind == "jxl":
        return jpeg_xl.read(file, side)
    image = _open(kind, file)
    size, space, orientation = image.size, _colour_space(kind, image, file), _orientation(kind, image, file)
    with limits.reserved(size, _plan(kind, image, file, side)):
        with closing(image):
            pixels = small_rgb(_loaded(kind, image, file, side), side, space)
        # WebP and AVIF keep their buffers past `close`, and the next thread must find the memory free.
        del image
    return Unturned(pixels, size, orientation)


def was_misread(file: IO[bytes]) -> bool:
    kind = _kind(file)
    if kind == "jxl":
        return False
    if kind == "jpeg":
        jpeg = Jpeg(file)
        return colour.differs_from_srgb(jpeg.colour_space(jpeg.open()))
    image = _open(kind, file)
    if isinstance(image, TiffPicture) and image.follows_preview:
        return True
    return colour.differs_from_srgb(_colour_space(kind, image, file))


def frames_and_alpha(file: IO[bytes]) -> tuple[bool, bool]:
    """Whether there may be further frames or pages, and whether there may be transparency."""
    kind = _kind(file)
    if kind in ("jpeg", "jxl"):
        return kind == "jxl", False
    image = _open(kind, file)
    several = Tiff(file).first.following if kind == "tiff" else getattr(image, "is_animated", False)
    return bool(several), image.has_transparency_data


def _kind(file: IO[bytes]) -> str:
    if kind := kind_of(read_at(file, 0, 64)):
        return kind
    raise BadImage("not an image")


def _open(kind: str, file: IO[bytes]) -> Any:
    if kind in _READ_ON_OPENING:
        limits.check_length(file.seek(0, os.SEEK_END))
    file.seek(0)
    match kind:
        case "png":
            try:
                return PngImagePlugin.PngImageFile(file)
            except (SyntaxError, ValueError):
                return PngImagePlugin.PngImageFile(repairs.png(file))
        case "gif":
            return GifImagePlugin.GifImageFile(file)
        case "tiff":
            return TiffPicture(file)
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


def _loaded(kind: str, image: Image.Image, file: IO[bytes], side: int) -> Image.Image:
    """Where a codec gives an array, it is reduced at once, which spares Pillow's copy at the full size."""
    if kind == "png" and png.is_large_photo(image, file, file.seek(0, os.SEEK_END)):
        if (pixels := png.pixels(image, file)) is not None:
            return small_image(pixels, side)
    elif kind == "heic" and image.mode == "RGB" and image.width * image.height > _LARGER_THAN_THUMBNAILS:
        return _large_heic(image, file, side)
    if isinstance(image, TiffPicture):
        image.read()
    else:
        image.load()
    return image


def _large_heic(image: Image.Image, file: IO[bytes], side: int) -> Image.Image:
    from pillow_heif import open_heif

    if "video" in installed_extras():
        from babelens.images.decoding.heic import small_picture

        if picture := small_picture(file, image.size, side):
            return picture
    return small_image(np.asarray(open_heif(file)), side)


def _colour_space(kind: str, image: Image.Image, file: IO[bytes]) -> colour.ColourSpace:
    if kind == "png":
        return colour.of_png(file, image.info)
    if kind in ("heic", "avif"):
        return colour.of_heif(file, image.info)
    profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) else colour.SRGB


def _orientation(kind: str, image: Image.Image, file: IO[bytes]) -> int:
    if kind == "avif":  # Pillow has put the container's rotation into this block. libheif applies HEIC's.
        block = image.info.get("exif", b"").removeprefix(b"Exif\0\0")
        return Tiff(BytesIO(block)).first.integer(ExifTag.ORIENTATION)
    return read_blocks(file).orientation if kind in ("png", "webp", "tiff") else 1


def _plan(kind: str, image: Any, file: IO[bytes], side: int) -> int:
    """Choose the cheapest decoding that gives `side`, and return the bytes of memory that it will take."""
    limits.check_pixels(image.size, limits.MAX_PIXELS)
    image.draft(None, (side, side))  # A HEIC's thumbnail, if it is a large enough copy of the picture.
    pixels: int = image.width * image.height
    length = file.seek(0, os.SEEK_END)
    cost = _COSTS.get(kind) or (1 if image.mode in ("1", "L", "P") else 2 if ";16" in image.mode else 4)
    if kind == "png" and png.is_large_photo(image, file, length):
        return length + 2 * cost * pixels
    if kind == "jp2":
        return length + pixels // 2 + (cost * pixels >> 2 * _reduce_jp2(image, file, side))
    if kind == "tiff" and image.info["compression"] != "raw":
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
