"""A perceptual hash, which survives resizing and recompression. Libraries store it: never change it."""

import numpy as np
from PIL.Image import Image, Resampling

_WAVES = np.cos(np.pi / 32 * np.outer(np.arange(8), np.arange(32) + 0.5))


def fingerprint(pixels: Image) -> int:
    """63 bits: which of the picture's lowest spatial frequencies are above their median."""
    grey = np.asarray(pixels.resize((32, 32), Resampling.BOX, reducing_gap=3).convert("L"), np.float64)
    # Rounded, so that a flat picture's bits do not depend on floating-point noise.
    strengths = (_WAVES @ grey @ _WAVES.T).ravel()[1:].round(3)
    return int.from_bytes(np.packbits(strengths > np.median(strengths)).tobytes()) >> 1
