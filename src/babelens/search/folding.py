"""Grouping hits that are resized or recompressed copies of one picture."""

from collections.abc import Sequence

import numpy as np

from babelens.store.paths import PHOTO
from babelens.vectors import Vectors

NEAR_COPY = 0.95
"""The cosine from which two pictures count as one."""


def fold(items: Sequence[str], vectors: Vectors, most: int) -> list[list[str]]:
    """The first `most` groups of ranked items, each led by its best. None holds two catalogue items.

    Only better items decide whether one leads, so every page of a search agrees on the leaders.
    """
    groups: list[list[str]] = []
    leaders = np.empty((min(most, len(items)), vectors.shape[1]), np.float32)
    for item, vector in zip(items, vectors, strict=True):
        for near in np.flatnonzero(leaders[: len(groups)] @ vector >= NEAR_COPY):
            if item.startswith(PHOTO) or all(other.startswith(PHOTO) for other in groups[near]):
                groups[near].append(item)
                break
        else:
            if len(groups) < most:
                leaders[len(groups)] = vector
                groups.append([item])
    return groups
