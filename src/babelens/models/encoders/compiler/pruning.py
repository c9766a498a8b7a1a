"""Token pruning in the text tower's graph. `encoders/token_pruning.py` says why it works."""

from collections.abc import Sequence

import numpy as np

from babelens.models.encoders.compiler.blocks import Block
from babelens.models.encoders.compiler.graph import Graph, Value
from babelens.models.encoders.token_pruning import TokenPruning
from babelens.vectors import Array


def pruned_blocks(
    g: Graph, blocks: Sequence[Block], pruning: TokenPruning, typed: Value, padded: Array
) -> Value:
    """The pooled position's last state.

    `typed` has the first state of each of the text's tokens, and `padded` that of each position as padding.
    """
    length = g("Shape", typed, end=1)
    plan = _Plan(g, pruning, length)

    def filled(rows: Value, padding: Array) -> Value:
        return g("Concat", rows, g("Slice", padding, length, [len(padding)]), axis=0)

    # Before any attention, padding is the same in every text.
    first, *others = blocks
    queries, keys, values = map(filled, first.project(typed), first.project_constant(padded))
    x, queries = g("Gather", filled(typed, padded), plan.kept), g("Gather", queries, plan.kept)
    x = first.feed_forward(first.attend(x, queries, keys, values)[0])
    for number, block in enumerate(others):
        queries, keys, values = block.project(x)
        keys, values = plan.completed(keys, 2 * number), plan.completed(values, 2 * number + 1)
        if block is blocks[-1]:
            x, queries = g("Gather", x, [0]), g("Gather", queries, [0])
        x = block.feed_forward(block.attend(x, queries, keys, values)[0])
    return x


class _Plan:
    """Chooses the plan for a text of `length` tokens when the graph runs."""

    def __init__(self, g: Graph, pruning: TokenPruning, length: Value) -> None:
        plans, most = pruning.orders.shape
        positions = int(pruning.longest[-1])
        self._g, self._means = g, pruning.means.reshape(-1, positions, pruning.means.shape[1])
        self._mixing = pruning.mixing.reshape(plans, -1, positions, most)
        plan_of_length = np.searchsorted(pruning.longest, np.arange(positions + 1))
        self._number = g("Gather", plan_of_length, g("Squeeze", length))
        self._count = g("Gather", pruning.counts[:, None], self._number)
        self.kept = g("Slice", g("Gather", pruning.orders, self._number), [0], self._count)

    def completed(self, computed: Value, projection: int) -> Value:
        """The keys or values of all positions, from those of the kept ones."""
        g = self._g
        means = g.constant(self._means[projection])
        deviations = g("Sub", computed, g("Gather", means, self.kept))
        mixing = g("Gather", self._mixing[:, projection], self._number)
        return g("Gemm", g("Slice", mixing, [0], self._count, [1]), deviations, means)
