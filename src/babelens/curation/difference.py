"""How far English and other samples differ: a classifier's accuracy on pictures that it never saw."""

from dataclasses import dataclass

import numpy as np

from babelens.vectors import Array, Vectors

_FOLDS = 4
_FEWEST = 10
_BINS = 24


@dataclass(frozen=True)
class Difference:
    space: str
    accuracy: float
    """The mean over both sides, so 0.5 if they are alike."""
    english: list[int]
    others: list[int]
    """Histograms along the direction that separates them."""


def difference(space: str, vectors: Vectors, english: Array, pictures: Array) -> Difference | None:
    """None with too few samples on a side."""
    if min(english.sum(), (~english).sum()) < _FEWEST:
        return None
    # Split by picture: one that has captions on both sides would otherwise be known again.
    numbers = np.unique(pictures, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
    margins = np.zeros(len(vectors))
    for held_out in (folds == fold for fold in range(_FOLDS)):
        sides = [vectors[~held_out & side] for side in (english, ~english)]
        if not all(map(len, sides)):
            return None
        direction, middle = _discriminant(*sides)
        margins[held_out] = (vectors[held_out] - middle) @ direction
    accuracy = ((margins[english] > 0).mean() + (margins[~english] <= 0).mean()) / 2
    edges = np.histogram_bin_edges(margins, _BINS)
    first, second = (np.histogram(margins[side], edges)[0].tolist() for side in (english, ~english))
    return Difference(space, round(float(accuracy), 3), first, second)


def _discriminant(first: Vectors, second: Vectors) -> tuple[Array, Array]:
    """Fisher's, shrunk towards the plain difference of the means."""
    spread = np.concatenate([first - first.mean(0), second - second.mean(0)])
    scatter = spread.T @ spread / len(spread)
    scatter[np.diag_indices_from(scatter)] += 10 * scatter.diagonal().mean() + 1e-6
    return np.linalg.solve(scatter, first.mean(0) - second.mean(0)), (first.mean(0) + second.mean(0)) / 2
