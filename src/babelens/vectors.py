"""The arrays that every layer passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
"""Unit vectors, one to a row (or a single one)."""

Scores = NDArray[np.float32]
Array = NDArray[Any]


def unit(vectors: Array) -> Vectors:
    """Each row at length 1. A row of zeros stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def sigmoid(logits: Array) -> Scores:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits), np.float32)


def best(scores: Array, count: int) -> Array:
    """Positions of the `count` highest scores along the last axis, best first."""
    if count >= scores.shape[-1]:
        return np.argsort(-scores, kind="stable")
    top = np.sort(np.argpartition(scores, -count)[..., -count:])
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, -1), kind="stable"), -1)
