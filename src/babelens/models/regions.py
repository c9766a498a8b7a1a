"""The further views of a picture that precise search and tagging look at. Libraries store them by name."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from babelens.models.encoders import ImageEncoder
from babelens.vectors import Array, Vectors, unit

if TYPE_CHECKING:
    from PIL.Image import Image


class Box(NamedTuple):
    """In shares of the upright picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float


WHOLE_BOX = Box(0, 0, 1, 1)


class Region(NamedTuple):
    kind: Literal["crop", "mirror", "focus"]
    """A crop is embedded by itself, and a mirror after flipping. For a focus, the tower reads the whole
    picture and pools only the box: less sharp, but it keeps the context, and all of them take one pass."""
    box: Box

    @property
    def name(self) -> str:
        return f"{self.kind} {' '.join(f'{100 * edge:.0f}' for edge in self.box)}"


def _grid(side: float, middle: float) -> list[Box]:
    corners = [Box(x, y, x + side, y + side) for y in (0, 1 - side) for x in (0, 1 - side)]
    return [*corners, Box(*[(1 - middle) / 2] * 2, *[(1 + middle) / 2] * 2)]


_CROP_SIDE = 0.62
CROPS = [
    Region("mirror", WHOLE_BOX),
    # Two are flipped, so that the errors of overlapping crops have less in common.
    *(Region("mirror" if n in (1, 2) else "crop", box) for n, box in enumerate(_grid(_CROP_SIDE, 0.72))),
]
FOCUSES = [Region("focus", box) for box in [WHOLE_BOX, *_grid(8 / 14, 8 / 14)]]
REGIONS = [*CROPS, *FOCUSES]

_TILT = 10
"""Degrees."""


def decoding_side(encoder: ImageEncoder) -> int:
    """Enough for the crops to be sharp."""
    return round(encoder.side / _CROP_SIDE)


def embed_crops(encoder: ImageEncoder, pixels: "Image") -> Vectors:
    return encoder.embed([encoder.prepare(_cut(pixels, region)) for region in CROPS])


def embed_steadily(encoder: ImageEncoder, pixels: "Image") -> Vectors:
    """A query picture's mean vector over crops and tilts, which its framing sways less."""
    from PIL.Image import Resampling

    middle = Region("crop", Box(0.08, 0.08, 0.92, 0.92))
    tilted = [_cut(pixels.rotate(angle, Resampling.BILINEAR), middle) for angle in (-_TILT, _TILT)]
    views = [pixels, _cut(pixels, CROPS[0]), _cut(pixels, middle), *tilted]
    return unit(encoder.embed([encoder.prepare(view) for view in views]).mean(0))


def focus_masks(across: int) -> Array:
    """For each of `FOCUSES`, which patches of a square grid have their centre in its box."""
    centres = (np.arange(across) + 0.5) / across
    x, y = np.tile(centres, across), np.repeat(centres, across)
    return np.array([(b.left < x) & (x < b.right) & (b.top < y) & (y < b.bottom) for _, b in FOCUSES])


def _cut(pixels: "Image", region: Region) -> "Image":
    from PIL.Image import Transpose

    left, top, right, bottom = np.multiply(region.box, pixels.size * 2)
    part = pixels.crop((int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))))
    return part.transpose(Transpose.FLIP_LEFT_RIGHT) if region.kind == "mirror" else part
