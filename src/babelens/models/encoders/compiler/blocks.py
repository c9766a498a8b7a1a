"""The transformer block that both of SigLIP's towers are stacks of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from babelens.models.encoders.checkpoints import Checkpoint
from babelens.models.encoders.compiler.graph import Graph, Value
from babelens.models.encoders.compiler.layers import Layer
from babelens.vectors import Array

EPSILON = 1e-6


def head_count(weights: Checkpoint, side: str) -> int:
    return int(weights.settings()[f"{side}_config"].get("num_attention_heads", 12))


@dataclass(frozen=True)
class Block:
    """Its steps are apart, so that a tower can merge or drop rows between them."""

    g: Graph
    weights: Checkpoint
    name: str
    heads: int
    ranks: Mapping[str, int]
    """For the products to approximate: "qkv" or "qk", and "fc1"."""

    @classmethod
    def stack(
        cls, g: Graph, weights: Checkpoint, side: str, ranks: Mapping[int, Mapping[str, int]] = {}
    ) -> list[Self]:
        """`side` is "vision" or "text"."""
        name, heads = f"{side}_model.encoder.layers.{{}}", head_count(weights, side)
        depth = weights.count(f"{name}.layer_norm1.weight")
        return [cls(g, weights, name.format(n), heads, ranks.get(n, {})) for n in range(depth)]

    def project(self, x: Value) -> Sequence[Value]:
        """The queries, keys and values."""
        if "qk" in self.ranks:
            return [*self.g.split(self._projected(x, "qk"), 2), self._projected(x, "v")]
        return self.g.split(self._projected(x, "qkv"), 3)

    def project_constant(self, x: Array) -> Sequence[Array]:
        """The same for rows that are known before the graph runs."""
        norm, (weight, bias) = self._layer("layer_norm1"), self._projection("qkv")
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + EPSILON)
        return np.split((standard * norm.weight + norm.bias) @ weight.T + bias, 3, axis=1)

    def attend(
        self, x: Value, queries: Value, keys: Value, values: Value, bias: Value | None = None
    ) -> tuple[Value, Value]:
        """The states after attention, and its weights. `x` has a row for each query."""
        out = self._layer("self_attn.out_proj")
        mixed, weights = self.g.attention(queries, keys, values, self.heads, len(out.bias), bias)
        return self.g("Add", x, self.g.linear(mixed, out)), weights

    def features(self, x: Value) -> Value:
        """What `feed_forward` makes of the states first."""
        return self.g.norm(x, self._layer("layer_norm2"), EPSILON)

    def feed_forward(self, x: Value) -> Value:
        hidden = self._normed("layer_norm2", x, self._layer("mlp.fc1"), self.ranks.get("fc1"))
        change = self.g.linear(self.g("FastGelu", hidden), self._layer("mlp.fc2"), after_gelu=True)
        return self.g("Add", x, change)

    def _projected(self, x: Value, parts: str) -> Value:
        return self._normed("layer_norm1", x, self._projection(parts), self.ranks.get(parts))

    def _projection(self, parts: str) -> Layer:
        return Layer.fused(self.weights, f"{self.name}.self_attn.{{}}_proj", parts)

    def _normed(self, norm: str, x: Value, layer: Layer, rank: int | None) -> Value:
        return self.g.normed_linear(f"{self.name}.{norm}", x, self._layer(norm), layer, EPSILON, rank)

    def _layer(self, name: str) -> Layer:
        return Layer.read(self.weights, f"{self.name}.{name}")
