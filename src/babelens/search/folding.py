"""Grouping hits that are resized or recompressed copies of one picture."""

from collections.abc import Sequence

import numpy as np

from babelens.store.paths import PHOTO
from babelens.vectors import Vectors

_SAME = 0.995
"""The cosine from which two pictures count as one, where a fingerprint is lacking."""
_ALIKE, _BITS = 0.7, 8
"""Resizing can move a vector as far as a second shot does, so the fingerprints must agree too."""


def fold(items: Sequence[str], vectors: Vectors, prints: Sequence[int | None], most: int) -> list[list[str]]:
    """The first `most` groups of ranked items, each led by its best. None holds two catalogue items.

    Only better items decide whether one leads, so every page of a search agrees on the leaders.
    """
    groups: list[list[str]] = []
    leaders: list[int] = []
    leading = np.empty((min(most, len(items)), vectors.shape[1]), np.float32)
    for row, item in enumerate(items):
        likeness = leading[: len(leaders)] @ vectors[row]
        for near in np.flatnonzero(likeness >= _ALIKE):
            own, other = prints[row], prints[leaders[near]]
            same = (
                likeness[near] >= _SAME
                if own is None or other is None
                else (own ^ other).bit_count() <= _BITS
            )
            if same and (item.startswith(PHOTO) or all(member.startswith(PHOTO) for member in groups[near])):
                groups[near].append(item)
                break
        else:
            if len(groups) < most:
                leading[len(leaders)] = vectors[row]
                leaders.append(row)
                groups.append([item])
    return groups
