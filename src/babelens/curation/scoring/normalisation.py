"""How well a caption fits its image, on one scale for every language.

Cosines do not compare: a model gives lower ones to languages that it reads less well, and some images score
high with any text. So a pair is measured against the mismatched pairs that its two halves make in the pool.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from babelens.vectors import Array, Scores, Vectors

_SHARPNESS, _HUB_SHARPNESS = 3.5, 2.0
"""Inverse temperatures, in standard deviations of the pool's cosines, so that they suit any model."""
_HUB_WEIGHT = 0.6


class PairVectors(NamedTuple):
    """Pairs, one to a row."""

    images: Vectors
    texts: Vectors
    pictures: Array
    """A number that an image shares with its copies. Its other captions are no mismatches."""

    @property
    def cosines(self) -> Scores:
        return np.asarray(np.einsum("ij,ij->i", self.images, self.texts))


@dataclass(frozen=True)
class ScoreNormaliser:
    sample: PairVectors

    def scores(self, pairs: PairVectors) -> tuple[Array, Array]:
        """The log of how many times likelier each pair is than its caption with another image.

        With it comes the number of those other images.
        """
        own = pairs.cosines / self._spread - self._hubness(pairs.images, pairs.pictures)
        images, pictures, hubness = self._rivals
        others = pairs.texts @ images.T / self._spread - hubness
        valid = pairs.pictures[:, None] != pictures
        return _SHARPNESS * own - _log_mean_exp(_SHARPNESS * others, valid), valid.sum(1)

    def _hubness(self, images: Vectors, pictures: Array) -> Array:
        """How much each image draws captions that are not its own."""
        shares = _HUB_SHARPNESS * (images @ self.sample.texts.T) / self._spread - self._totals
        valid = pictures[:, None] != self.sample.pictures
        return np.asarray(_HUB_WEIGHT / _HUB_SHARPNESS * _log_mean_exp(shares, valid))

    @cached_property
    def _rivals(self) -> tuple[Vectors, Array, Array]:
        pictures, rows = np.unique(self.sample.pictures, return_index=True)
        return self.sample.images[rows], pictures, self._hubness(self.sample.images[rows], pictures)

    @cached_property
    def _cosines(self) -> Scores:
        return self.sample.texts @ self.sample.images.T

    @cached_property
    def _spread(self) -> float:
        return max(float(self._cosines.std(1).mean()), 1e-3)

    @cached_property
    def _totals(self) -> Array:
        """Dividing by these gives each of the sample's captions one vote, whatever its language."""
        logits = _HUB_SHARPNESS * self._cosines / self._spread
        return _log_mean_exp(logits, np.ones(logits.shape, bool))


def _log_mean_exp(values: Array, valid: Array) -> Array:
    """Over each row's valid entries. Zero for a row that has none."""
    top = np.where(valid.any(1), values.max(1, initial=-np.inf, where=valid), 0)
    total = np.exp(values - top[:, None], out=np.zeros_like(values), where=valid).sum(1)
    return np.asarray(top + np.log(np.maximum(total, 1) / np.maximum(valid.sum(1), 1)), np.float32)
