"""Which colours a file's numbers stand for, and their conversion to sRGB, which models were trained on."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import product
from typing import IO, Any, Literal

import numpy as np
from PIL import Image, ImageChops

from babelens.metadata import boxes, heif
from babelens.vectors import Array

Curve = Literal["srgb", "pq", "hlg"] | float
"""A transfer function by its name, or the exponent of a plain gamma."""

D65 = (0.3127, 0.3290)
_SRGB_PRIMARIES = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_P3_PRIMARIES = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
# By their codes in ITU-T H.273. Like browsers, we take those of standard and HD video for sRGB.
_PRIMARIES = {9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046), 11: _P3_PRIMARIES, 12: _P3_PRIMARIES}
_CURVES: dict[int, Curve] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_PAPER_WHITE = 203
"""The brightness, in nits, of a white sheet in an HDR picture (ITU-R BT.2408)."""
_KNEE = 0.6
"""The share of paper white above which HDR highlights are compressed."""
_SAME = 3
"""A profile that moves no colour by more than this many levels is a copy of sRGB."""
_BAND_PIXELS = 1 << 18
_LIGHT_LEVELS = 1 << 14


@dataclass(frozen=True)
class Signal:
    """A colour space that is stated by numbers rather than by an ICC profile."""

    primaries: tuple[float, ...] = _SRGB_PRIMARIES
    """The x and y of red, green and blue."""
    white: tuple[float, ...] = D65
    curve: Curve = "srgb"

    @classmethod
    def coded(cls, primaries: int, curve: int) -> "Signal":
        white = (0.314, 0.351) if primaries == 11 else D65
        return cls(_PRIMARIES.get(primaries, _SRGB_PRIMARIES), white, _CURVES.get(curve, "srgb"))


ColourSpace = Signal | bytes
"""Bytes are an ICC profile."""

SRGB = Signal()
ADOBE_RGB = Signal((0.64, 0.33, 0.21, 0.71, 0.15, 0.06), D65, 2.2)


def of_png(file: IO[bytes], info: dict[Any, Any]) -> ColourSpace:
    """From Pillow's `info`, and the one chunk that Pillow passes over."""
    for kind, start, length in boxes.png_chunks(file):
        if kind == b"cICP" and length == 4:
            return Signal.coded(*boxes.read_at(file, start, 2))
        if kind == b"IDAT":
            break
    if info.get("icc_profile") or "srgb" in info or not info.get("gamma"):
        return info.get("icc_profile") or SRGB
    points = info.get("chromaticity") or D65 + _SRGB_PRIMARIES
    gamma = 1 / info["gamma"]
    return Signal(points[2:], points[:2], "srgb" if abs(gamma - 2.2) < 0.1 else gamma)


def of_heif(file: IO[bytes], info: dict[Any, Any]) -> ColourSpace:
    """Of a HEIC or AVIF file. One that has both a profile and codes means the profile, unless it is HDR."""
    signal = SRGB
    with suppress(ValueError, IndexError, StopIteration, struct.error):
        if codes := heif.Items.of(file).colour_codes():
            signal = Signal.coded(*struct.unpack_from(">HH", codes))
    return signal if signal.curve in ("pq", "hlg") else info.get("icc_profile") or signal


def differs_from_srgb(space: ColourSpace) -> bool:
    return space != SRGB and _conversion(space) is not None


def to_srgb(image: Image.Image, space: ColourSpace) -> Image.Image:
    """For an image of any 8-bit mode. Grey stays grey unless it has a curve, and alpha is kept."""
    if image.mode == "CMYK":
        inks = _through_profile(space, "CMYK") if isinstance(space, bytes) else None
        return inks(image) if inks else image
    if space == SRGB or not (convert := _conversion(space)):
        return image
    converted = convert(image.convert("RGB"))
    if image.mode == "RGBA":
        converted.putalpha(image.getchannel("A"))
    return converted


Conversion = Callable[[Image.Image], Image.Image]


@lru_cache(16)
def _conversion(space: ColourSpace) -> Conversion | None:
    """None if the space is sRGB under another name, or makes no sense."""
    if isinstance(space, bytes) and (hdr := _hdr_signal(space)):
        space = hdr
    convert = _through_profile(space, "RGB") if isinstance(space, bytes) else _through_signal(space)
    colours = bytes(level for colour in product(range(32, 256, 48), repeat=3) for level in colour)
    probe = Image.frombytes("RGB", (len(colours) // 3, 1), colours)
    if convert and max(ImageChops.difference(convert(probe), probe).tobytes()) > _SAME:
        return convert
    return None


def _hdr_signal(profile: bytes) -> Signal | None:
    """LittleCMS would map 10,000 nits to white, and leave such a picture nearly black."""
    if codes := re.search(rb"cicp\0\0\0\0(.)([\x10\x12])", profile, re.DOTALL):
        return Signal.coded(ord(codes[1]), ord(codes[2]))
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):  # Profiles from before 2022 say it only in their name.
        name = ImageCms.getProfileDescription(BytesIO(profile)).upper()
        if curve := re.search(r"(?<![A-Z])(PQ|HLG|ST.?2084)(?![A-Z])", name):
            return Signal.coded(12 if "P3" in name else 9, 18 if curve[1] == "HLG" else 16)
    return None


def _through_profile(profile: bytes, mode: str) -> Conversion | None:
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB").apply
    except ImageCms.PyCMSError:  # Damaged, or made for another mode. The plain numbers will do.
        return None


def _through_signal(signal: Signal) -> Conversion | None:
    try:
        with np.errstate(all="raise", under="ignore"):
            matrix = np.linalg.solve(_to_cones(SRGB), _to_cones(signal)).T.astype(np.float32)
            light_of = _light(np.linspace(0, 1, 256), signal.curve).astype(np.float32)
    except (ValueError, FloatingPointError):
        return None
    light = np.linspace(0, 1, _LIGHT_LEVELS)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    level_of = (255 * encoded).round().astype(np.uint8)

    def linear(levels: Array) -> Array:
        rgb = light_of[levels]
        if signal.curve == "hlg":
            # It codes the scene's light, which a 1,000-nit screen shows with this gain.
            luminance = rgb @ np.array([0.2627, 0.6780, 0.0593], np.float32)
            rgb *= (1000 / _PAPER_WHITE * luminance**0.2)[:, None]
        return (rgb @ matrix).clip(min=0)

    def convert(image: Image.Image) -> Image.Image:
        pixels = np.array(image).reshape(-1, 3)
        peak = 1.0
        if signal.curve in ("pq", "hlg"):
            peak = float(np.percentile(linear(pixels[:: 1 + len(pixels) // 20_000]).max(1), 99.5))
        for start in range(0, len(pixels), _BAND_PIXELS):
            band = pixels[start : start + _BAND_PIXELS]
            rgb = _tone_mapped(linear(band), peak).clip(max=1)
            band[:] = level_of[(rgb * (_LIGHT_LEVELS - 1) + 0.5).astype(np.uint16)]
        return Image.fromarray(pixels.reshape(image.height, image.width, 3))

    return convert


def _to_cones(signal: Signal) -> Array:
    """The matrix from linear RGB to the eye's cone responses, once it has adapted to the signal's white."""
    x, y = np.reshape(signal.primaries + signal.white, (4, 2)).T
    cones = _BRADFORD @ np.array([x, y, 1 - x - y])
    primaries, white = cones[:, :3], cones[:, 3]
    matrix: Array = primaries * np.linalg.solve(primaries, white) / white[:, None]
    return matrix


def _light(level: Array, curve: Curve) -> Array:
    """Linear light for levels from 0 to 1. White is 1, except in HLG."""
    if curve == "srgb":
        return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    if curve == "hlg":
        return np.where(
            level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    if curve == "pq":
        root = level ** (1 / 78.84375)
        share_of_peak = ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        return np.asarray(10_000 * share_of_peak / _PAPER_WHITE)
    return level**curve


def _tone_mapped(rgb: Array, peak: float) -> Array:
    """Bring `peak` down to white by Reinhard's curve, above the knee only, and without changing hues."""
    if peak <= 1:
        return rgb
    brightest = np.maximum(rgb.max(1, keepdims=True), _KNEE)
    excess, most = (brightest - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    compressed = _KNEE + (1 - _KNEE) * excess * (1 + excess / most**2) / (1 + excess)
    mapped: Array = rgb * (compressed / brightest)
    return mapped
