"""Search terms in a model's space, with what it takes to score them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from babelens.vectors import Array, Scores, Vectors

UNCALIBRATED = 10.0, 0.0
"""The slope and offset of a model that has no calibration: enough to mix terms, not to cut off."""


@dataclass(frozen=True)
class Terms:
    """One row for each term."""

    vectors: Vectors
    hub_weight: Scores
    """How much of an image's hubness, its pull on texts in general, is taken off its cosine."""
    slope: Scores
    offset: Scores

    @classmethod
    def of(
        cls, vectors: Array, hub_weight: Array | float, slope: Array | float, offset: Array | float
    ) -> Self:
        numbers = (np.broadcast_to(np.float32(n), len(vectors)) for n in (hub_weight, slope, offset))
        return cls(vectors.astype(np.float32, copy=False), *numbers)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def scores(self, cosines: Scores, hubness: Scores) -> Scores:
        """From cosines with a row for each term and a column for each image."""
        return cosines - self.hub_weight[:, None] * hubness

    def log_odds(self, scores: Scores) -> Scores:
        return self.slope[:, None] * scores + self.offset[:, None]
