"""How sure it is that a picture shows each label. Nothing here depends on the rest of the library."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from babelens.models.concept_vectors import ConceptVectors
from babelens.vectors import Array, Scores, Vectors, unit

UNCALIBRATED = np.array([1.8, -0.5, 0.6, 0.3, -1.2, -6.7], np.float32)
"""About the default model's weights. Scores are standardised, so they roughly suit other models too."""

_PEAK = 16
_RIVALS = 24


@dataclass(frozen=True)
class Targets:
    """What pictures are scored against: a row for each sense of each label."""

    vectors: Vectors
    commonness: Scores
    breadth: Scores
    related: list[tuple[int, int]]
    """Pairs of rows that are no rivals: one is a kind of the other, or both are senses of one label."""

    @classmethod
    def of(cls, concepts: ConceptVectors) -> "Targets":
        pairs = [(above, row) for row, rows in enumerate(concepts.ancestors) for above in rows]
        return cls(concepts.vectors, concepts.commonness, concepts.breadth, pairs)


@dataclass(frozen=True)
class Scorer:
    concepts: ConceptVectors
    targets: Targets
    weights: Array
    """For `signs`, then a bias."""

    def log_odds(self, images: Vectors, count: int) -> tuple[Array, Scores]:
        """For each image, the rows of at least its `count` likeliest targets, and their log-odds."""
        rows, signs = self.signs(images, count)
        return rows, np.asarray(signs @ self.weights[:-1] + self.weights[-1], np.float32)

    def signs(self, images: Vectors, count: int) -> tuple[Array, Array]:
        """The candidates' rows, and the evidence for each."""
        # Each photo's scores are measured against its own scores over the whole vocabulary.
        background = images @ self._centred.T
        spread = np.sqrt(np.einsum("nc,nc->n", background, background) / background.shape[1])[:, None]
        peak = np.partition(background, -_PEAK)[:, -_PEAK:].mean(1, keepdims=True) / spread
        own = self.targets.vectors is self.concepts.vectors
        scores = background if own else images @ (self.targets.vectors - self.concepts.centre).T
        scores /= spread

        odds = scores + self._head_start
        rows = _highest(odds, count + _RIVALS)
        scores, odds = np.take_along_axis(scores, rows, 1), np.take_along_axis(odds, rows, 1)
        # A beagle also scores high as a foxhound. What a look-alike scores higher counts against a label.
        leaders = _highest(odds, _RIVALS)
        rivalry = self.rivalry[rows[:, :, None], np.take_along_axis(rows, leaders, 1)[:, None]]
        lead = np.take_along_axis(scores, leaders, 1)[:, None] - scores[:, :, None]
        rival = (lead * rivalry).max(2, initial=0) / 255
        columns = (scores, peak, self.targets.commonness[rows], self.targets.breadth[rows], rival)
        return rows, np.stack(np.broadcast_arrays(*columns), axis=-1)

    @cached_property
    def rivalry(self) -> Array:
        """How alike each two targets are, from 0 to 255. Related ones have 0."""
        directions = unit(self.targets.vectors - self.concepts.centre)
        blocks = np.array_split(directions, len(directions) // 1024 + 1)
        alike = np.concatenate(
            [((block @ directions.T).clip(0, 1) * 255).astype(np.uint8) for block in blocks]
        )
        first, second = np.array(self.targets.related, int).reshape(-1, 2).T
        alike[first, second] = alike[second, first] = 0
        return alike

    @cached_property
    def _centred(self) -> Array:
        return self.concepts.vectors - self.concepts.centre

    @cached_property
    def _head_start(self) -> Array:
        score, _, commonness, breadth = self.weights[:4]
        return np.asarray(
            (commonness * self.targets.commonness + breadth * self.targets.breadth) / score, np.float32
        )


def _highest(values: Array, count: int) -> Array:
    count = min(count, values.shape[1])
    return np.argpartition(values, -count)[:, -count:]
