"""Rounding vectors for storage so that the errors fall where queries do not look.

Among a million similar images, the best few for a text differ by no more than plain rounding moves them.
Here later components make up for each one's error (Babai's nearest plane). The stored form is the codec's.
"""

import numpy as np

from babelens.store import codec
from babelens.vectors import Array, Vectors

_UNFORESEEN = 0.05
"""The weight of queries in any direction, beside those that are known."""
_AT_ONCE = 32


class Rounding:
    def __init__(self, queries: Vectors) -> None:
        size = queries.shape[1]
        asked = (queries @ codec.rotation(size)).astype(np.float64)
        weights = asked.T @ asked / max(1, len(asked)) + _UNFORESEEN / size * np.eye(size)
        factor = np.linalg.cholesky(np.linalg.inv(weights))
        self._carried = np.asarray(factor / np.diag(factor), np.float32)
        """How much of each column's error each row takes over."""

    def encode(self, vectors: Vectors) -> Array:
        """As `codec.encode`. A vector that has been stored before keeps its codes."""
        wanted = codec.rotation(vectors.shape[1]).T @ vectors.T
        wanted *= 127 / np.abs(wanted).max(0)
        # The largest stays at 127, which is how a later encoding finds the same scale.
        lowest = np.where(wanted > 126.999, np.float32(127), np.float32(-127))
        highest = np.where(wanted < -126.999, np.float32(-127), np.float32(127))
        codes, errors = np.empty_like(wanted), np.empty_like(wanted)
        for start in range(0, len(wanted), _AT_ONCE):
            block = slice(start, start + _AT_ONCE)
            wanted[block] -= self._carried[block, :start] @ errors[:start]
            for at in range(start, min(block.stop, len(wanted))):
                value = wanted[at] - self._carried[at, start:at] @ errors[start:at]
                np.minimum(np.maximum(np.rint(value), lowest[at]), highest[at], out=codes[at])
                errors[at] = value - codes[at]
        rows = np.empty(len(vectors), codec.layout(len(codes)))
        rows["codes"], rows["scale"] = (
            codes.astype(np.int8).T,
            1 / np.sqrt(np.einsum("dr,dr->r", codes, codes)),
        )
        return rows
