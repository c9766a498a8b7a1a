"""Grouping hits that are resized or recompressed copies of one picture."""

from collections.abc import Sequence

import numpy as np

from babelens.images.fingerprints import agree, is_plain
from babelens.store.paths import PHOTO
from babelens.vectors import Vectors

_SAME = 0.995
"""The cosine from which two pictures count as one, where fingerprints are lacking or say too little."""
_ALIKE = 0.7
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
            if own is None or other is None:
                same = likeness[near] >= _SAME
            else:
                same = agree(own, other) and (likeness[near] >= _SAME or not is_plain(own | other))
            if same and (item.startswith(PHOTO) or all(member.startswith(PHOTO) for member in groups[near])):
                groups[near].append(item)
                break
        else:
            if len(groups) < most:
                leading[len(leaders)] = vectors[row]
                leaders.append(row)
                groups.append([item])
    return groups
