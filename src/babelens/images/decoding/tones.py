"""Pixels of any mode to a small 8-bit sRGB picture that looks like the original."""

import numpy as np
from PIL import Image

from babelens.images.decoding.colour import SRGB, ColourSpace, to_srgb
from babelens.vectors import Array

_BAND_PIXELS = 1 << 20
_LONGEST_SIDE = 32_768
_BACKGROUNDS = (255, 0, 128)
_LOW_CONTRAST = 40


def small_rgb(image: Image.Image, side: int, space: ColourSpace = SRGB) -> Image.Image:
    """A new sRGB image, reduced by the largest whole factor that leaves both sides at least `side`.

    A very long strip is reduced further, or it would stay as large as it is.
    """
    small = _shrink(image, reduction(image.size, side))
    if small.mode == "F":
        small = _eight_bit(small)
    small = to_srgb(small, space)
    if small.mode == "RGBA":
        small = _flatten(small)
    small = small if small.mode == "RGB" else small.convert("RGB")
    # Left in place, the orientation would be applied again by whoever saves or shows these pixels.
    small.info = {}
    return small


def small_image(pixels: Array, side: int) -> Image.Image:
    """An array of RGB or RGBA bytes, reduced as `small_rgb` would reduce it."""
    factor = reduction(pixels.shape[:2], side)
    rows = factor * max(1, _BAND_PIXELS // 8 // (pixels.shape[1] * factor))  # They stay in the cache.
    bands = (Image.fromarray(pixels[top : top + rows]) for top in range(0, len(pixels), rows))
    return Image.fromarray(np.concatenate([np.asarray(band.reduce(factor)) for band in bands]))


def reduction(size: tuple[int, ...], side: int) -> int:
    return max(min(size) // side, -(-max(size) // _LONGEST_SIDE))


def _shrink(image: Image.Image, factor: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        mode = "F"
    elif image.has_transparency_data:
        mode = "RGBA"
    elif image.mode in ("RGB", "L", "CMYK"):
        return Image.Image.reduce(image, factor)  # JPEG 2000 files shadow this method
    else:
        mode = "RGB"
    # Band by band, because converting the whole would hold it in memory up to three times.
    width, height = image.size
    small = Image.new(mode, (-(-width // factor), -(-height // factor)))
    rows = factor * max(1, _BAND_PIXELS // (width * factor))
    for top in range(0, height, rows):
        band = image.crop((0, top, width, min(top + rows, height)))
        small.paste(band.convert(mode).reduce(factor), (0, top // factor))
    return small


def _eight_bit(image: Image.Image) -> Image.Image:
    """Deep grey files do not say where white is: take the usual scale that fits, or else stretch."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float64), posinf=0, neginf=0)
    black, high = min(values.min(), 0), values.max()
    scale = next((white for white in (1, 255, 65535) if high <= white), high)
    white = high if values.min() < high < scale / 16 else scale
    return Image.fromarray(((values - black) * 255 / (white - black)).round().astype(np.uint8))


def _flatten(image: Image.Image) -> Image.Image:
    """Put the subject on white, or on black or grey if much of it would vanish there."""
    alpha = image.getchannel("A")
    if alpha.getbbox() is None:  # some writers leave the channel at zero when they mean opaque
        return image.convert("RGB")
    subject = alpha.point(lambda opacity: 255 * (opacity > 32))
    tones = image.convert("L").histogram(subject)

    def hidden(background: int) -> float:
        close = sum(count for tone, count in enumerate(tones) if abs(tone - background) < _LOW_CONTRAST)
        return max(close, sum(tones) / 4)

    has_outline = subject.histogram()[0] > 0
    canvas = Image.new("RGB", image.size, (min(_BACKGROUNDS, key=hidden) if has_outline else 255,) * 3)
    canvas.paste(image, mask=alpha)
    return canvas
