"""How a vector is stored: a float32 scale, then one signed byte for each rotated component.

Image models put much of a vector's length into a few components, which would leave the rest a handful of
levels. A fixed rotation spreads it evenly and changes no cosine. This is part of the library format.
"""

import hashlib
from functools import cache

import numpy as np

from babelens.vectors import Array, Vectors, unit


@cache
def rotation(dimensions: int) -> Vectors:
    """Fixed signs, then the orthonormal DCT-IV: defined by formula, so no random generator can change it."""
    signs = np.frombuffer(hashlib.shake_128(b"babelens").digest(dimensions), np.uint8) % 2 * 2.0 - 1
    middles = np.arange(dimensions) + 0.5
    cosines = np.cos(np.pi / dimensions * np.outer(middles, middles)) * np.sqrt(2 / dimensions)
    return np.asarray(signs[:, None] * cosines, np.float32)


def layout(dimensions: int) -> np.dtype[np.void]:
    return np.dtype([("scale", "<f4"), ("codes", "i1", dimensions)])


def encode(vectors: Array) -> Array:
    """Rows of `layout`. The scale gives each decoded vector the length 1."""
    rotated = vectors @ rotation(vectors.shape[1])
    codes = np.rint(rotated * (127 / np.abs(rotated).max(1, keepdims=True))).astype(np.float32)
    rows = np.empty(len(vectors), layout(vectors.shape[1]))
    rows["codes"], rows["scale"] = codes, 1 / np.linalg.norm(codes, axis=1)
    return rows


def rotated(rows: Array) -> Vectors:
    """The vectors, still rotated. To score many, rotate the few queries instead of turning these back."""
    return np.asarray(rows["codes"] * rows["scale"][..., None], np.float32)


def decode(rows: Array) -> Vectors:
    return unit(rotated(rows) @ rotation(rows["codes"].shape[1]).T)
