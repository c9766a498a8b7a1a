"""A layer's parameters, and their approximation at a lower rank."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from babelens.models.encoders.checkpoints import Checkpoint
from babelens.vectors import Array

_UNSEEN = 2
"""How much each channel's own variance counts beside the samples' covariance, for inputs unlike them."""


class Layer(NamedTuple):
    """A linear layer's or a layer norm's parameters, in PyTorch's layout."""

    weight: Array
    bias: Array

    @classmethod
    def read(cls, weights: Checkpoint, name: str) -> Self:
        return cls(weights[f"{name}.weight"], weights[f"{name}.bias"])

    @classmethod
    def fused(cls, weights: Checkpoint, pattern: str, parts: Iterable[str]) -> Self:
        """Linear layers that share their input, as one. Each of `parts` fills `pattern` to name one."""
        layers = [cls.read(weights, pattern.format(part)) for part in parts]
        return cls(*map(np.concatenate, zip(*layers, strict=True)))


def factorise(layer: Layer, samples: Array, rank: int) -> list[Layer]:
    """Two layers with `rank` channels between them, which keep most of the variance of this one's output."""
    weight, mean = layer.weight.astype(np.float64), samples.mean(0)
    covariance = np.cov(samples.T) + np.diag(_UNSEEN * samples.var(0) + 1e-10)
    whitened = weight @ np.linalg.cholesky(covariance)
    variances, directions = np.linalg.eigh(whitened.T @ whitened)
    deviations = np.sqrt(variances[-rank:])
    components = whitened @ directions[:, -rank:] / deviations

    # Both layers are rounded. Each takes half of a component's size, and a rotation evens the channels out.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(rank, rank)))[0]
    down = (components / np.sqrt(deviations) @ rotation).T @ weight
    up = components * np.sqrt(deviations) @ rotation
    return [Layer(down, -down @ mean), Layer(up, layer.bias + weight @ mean)]
