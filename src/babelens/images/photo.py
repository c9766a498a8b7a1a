"""A decoded picture."""

from dataclasses import dataclass
from datetime import datetime

from PIL.Image import Image, Transpose

_TURNS = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photo:
    pixels: Image
    """RGB and upright, and often smaller than the original."""
    width: int
    """Of the upright original, like `height`."""
    height: int
    taken: datetime | None
    """The camera's local time, without a zone."""


def upright(pixels: Image, size: tuple[int, int], orientation: int | None, taken: datetime | None) -> Photo:
    """The photo for pixels and an original size that are both as stored, under an EXIF orientation."""
    if orientation in _TURNS:
        pixels = pixels.transpose(_TURNS[orientation])
    width, height = size[::-1] if orientation in (5, 6, 7, 8) else size
    return Photo(pixels, width, height, taken)
