"""The architectures that the compiler knows, each for one input at a time."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from babelens.models.encoders.checkpoints import Checkpoint
from babelens.models.encoders.compiler.blocks import EPSILON, Block, head_count
from babelens.models.encoders.compiler.graph import Graph, Value
from babelens.models.encoders.compiler.layers import Layer
from babelens.models.encoders.compiler.merging import Tokens, merge, note_attention
from babelens.models.encoders.compiler.pruning import pruned_blocks
from babelens.models.encoders.token_pruning import TokenPruning
from babelens.vectors import Array

_FIRST_TELLING = 2
"""The first layer whose attention counts towards a token's importance, and so the first that may merge."""


def siglip_image(
    g: Graph,
    weights: Checkpoint,
    merges: Mapping[int, int] = {},
    ranks: Mapping[int, Mapping[str, int]] = {},
    masks: Array | None = None,
) -> Value:
    """Takes a row of bytes for each patch, in the order height, width, channel.

    `merges` says how many tokens to merge away in which layer, and `ranks` which products to approximate.
    With `masks` instead, there is a vector for each of their rows, pooled from the patches that it marks,
    and then each patch's last state.
    """
    preprocessing = weights.preprocessing()
    mean, deviation = (np.float32(preprocessing[name]) for name in ("image_mean", "image_std"))
    kernel, bias = Layer.read(weights, "vision_model.embeddings.patch_embedding")
    kernel = kernel.transpose(0, 2, 3, 1) / deviation
    patches = Layer(kernel.reshape(len(kernel), -1) / 255, bias - (kernel * mean).sum((1, 2, 3)))
    positions = weights["vision_model.embeddings.position_embedding.weight"]
    if merges:  # Only the default model merges, and it bears this rounding. The large one does not.
        embedded = g.byte_linear("x", patches, kernel.shape[-1])
    else:
        embedded = g.exact(g("Cast", "x", to=TensorProto.FLOAT), patches)
    tokens = Tokens(g("Add", embedded, positions), len(positions))
    for number, block in enumerate(Block.stack(g, weights, "vision", ranks)):
        queries, keys, values = block.project(tokens.states)
        x, attention = block.attend(tokens.states, queries, keys, values, tokens.log_sizes(g))
        tokens = tokens._replace(states=x)
        if merges and _FIRST_TELLING <= number <= max(merges):
            tokens = note_attention(g, tokens, attention, block.heads)
        if fewer := merges.get(number):
            tokens = merge(g, tokens, block.features(x), fewer)
        tokens = tokens._replace(states=block.feed_forward(tokens.states))
    x = g.norm(tokens.states, Layer.read(weights, "vision_model.post_layernorm"), EPSILON)
    counts = tokens.log_sizes(g, 1.0) if masks is None else g("Identity", np.where(masks, 0.0, -1e4)[:, None])
    vectors = g("LpNormalization", _attention_pool(g, weights, x, counts))
    return vectors if masks is None else g("Concat", vectors, x, axis=0)


def siglip_text(g: Graph, weights: Checkpoint, padding: Array, pruning: TokenPruning | None = None) -> Value:
    """Takes a row of the token table for each token, and pools the last position.

    The tower was trained on padded text with no mask, so it fills its positions up with the row `padding`.
    """
    positions = weights["text_model.embeddings.position_embedding.weight"]
    length, blocks = g("Shape", "x", end=1), Block.stack(g, weights, "text")
    typed = g("Add", "x", g("Slice", positions, [0], length))
    if pruning:
        x = pruned_blocks(g, blocks, pruning, typed, positions + padding)
    else:
        x = g("Concat", typed, g("Slice", positions + padding, length, [len(positions)]), axis=0)
        for block in blocks:
            queries, keys, values = block.project(x)
            if block is blocks[-1]:
                x, queries = g("Gather", x, [-1]), g("Gather", queries, [-1])
            x = block.feed_forward(block.attend(x, queries, keys, values)[0])
    x = g.norm(x, Layer.read(weights, "text_model.final_layer_norm"), EPSILON)
    return g("LpNormalization", g.exact(x, Layer.read(weights, "text_model.head")))


def bert(g: Graph, weights: Checkpoint, depth: int) -> Value:
    """Takes a row of the token table for each token, and gives each one's state after `depth` layers."""
    config = weights.settings()
    epsilon = config["layer_norm_eps"]
    positions = weights["embeddings.position_embeddings.weight"]
    positions += weights["embeddings.token_type_embeddings.weight"][0]
    x = g("Add", "x", g("Slice", positions, [0], g("Shape", "x", end=1)))
    x = g.norm(x, Layer.read(weights, "embeddings.LayerNorm"), epsilon)
    for number in range(depth):
        block = f"encoder.layer.{number}"
        qkv = g.linear(x, Layer.fused(weights, f"{block}.attention.self.{{}}", ["query", "key", "value"]))
        queries, keys, values = g.split(qkv, 3)
        mixed, _ = g.attention(queries, keys, values, config["num_attention_heads"], config["hidden_size"])
        x = g("Add", x, g.linear(mixed, Layer.read(weights, f"{block}.attention.output.dense")))
        x = g.norm(x, Layer.read(weights, f"{block}.attention.output.LayerNorm"), epsilon)
        hidden = g("Gelu", g.linear(x, Layer.read(weights, f"{block}.intermediate.dense")))
        x = g("Add", x, g.linear(hidden, Layer.read(weights, f"{block}.output.dense"), after_gelu=True))
        x = g.norm(x, Layer.read(weights, f"{block}.output.LayerNorm"), epsilon)
    return x


def pooling_queries(weights: Checkpoint) -> Array:
    """For each head of the image tower's pooling, the vector whose product with a patch is its logit."""
    head, heads = "vision_model.head", head_count(weights, "vision")
    probe = weights[f"{head}.probe"].ravel()
    to_query, to_key, _ = weights[f"{head}.attention.in_proj_weight"].reshape(3, heads, -1, len(probe))
    query_bias = weights[f"{head}.attention.in_proj_bias"].reshape(3, heads, -1)[0]
    queries = np.einsum("hd,hdw->hw", to_query @ probe + query_bias, to_key)
    return np.asarray(queries / (len(probe) // heads) ** 0.5)


def _attention_pool(g: Graph, weights: Checkpoint, x: Value, bias: Value | None) -> Value:
    """The one query is a constant, so keys fold into it, and values are projected after they are mixed."""
    head, queries = "vision_model.head", pooling_queries(weights)
    heads, width = queries.shape
    to_value = weights[f"{head}.attention.in_proj_weight"].reshape(3, heads, -1, width)[2]
    value_bias = weights[f"{head}.attention.in_proj_bias"].reshape(3, -1)[2]
    scores = g("Gemm", queries, x, transB=1)
    mixed = g("MatMul", g("Softmax", g("Add", scores, bias) if bias else scores), x)
    values = g("MatMul", g("Reshape", mixed, [-1, heads, 1, width]), to_value.transpose(0, 2, 1))
    x = g("Add", g("Reshape", values, [-1, width]), value_bias)
    x = g.linear(x, Layer.read(weights, f"{head}.attention.out_proj"))
    hidden = g.norm(x, Layer.read(weights, f"{head}.layernorm"), EPSILON)
    hidden = g("FastGelu", g.linear(hidden, Layer.read(weights, f"{head}.mlp.fc1")))
    return g("Add", x, g.linear(hidden, Layer.read(weights, f"{head}.mlp.fc2"), after_gelu=True))
