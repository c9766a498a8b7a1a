"""From published safetensors to the fastest ONNX graph that agrees with float32 on this CPU."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from babelens.models.encoders.compiler.graph import Graph, Precision, Value
from babelens.models.encoders.sessions import Runner
from babelens.vectors import Array, unit

MIN_AGREEMENT = 0.985
"""The mean cosine with float32 that a fast graph must reach. Sound ones give 0.995 or more."""


Build = Callable[[Graph], Value]


def compile_graph(
    build: Build,
    probes: Sequence[Array],
    folder: Path,
    *,
    saturates: bool,
    smooth: bool,
    shortcut: Build | None = None,
) -> tuple[Precision, float]:
    """Write the graph into `folder`. Returns the precision taken, and its agreement with float32.

    Where the CPU `saturates`, 8-bit weights are never tried: the probes might pass and other inputs overflow.
    A `shortcut` is written in its place, at that precision: its own errors would hide the arithmetic's.
    """
    graph = Graph(folder, "float32")
    output = build(graph)
    normed = graph.normed if smooth else {}
    file = graph.save(probes[0].dtype.type, output, *normed.values())
    expected, *rows = map(np.concatenate, zip(*map(Runner(file), probes), strict=True))
    samples = dict(zip(normed, rows, strict=True))
    precisions: list[Precision] = ["int7" if saturates else "int8", "float32"]
    for precision in precisions:
        shutil.rmtree(folder)
        graph = Graph(folder, precision, {} if precision == "float32" else samples)
        file = graph.save(probes[0].dtype.type, build(graph))
        found = np.concatenate([vector for (vector,) in map(Runner(file), probes)])
        agreement = float((unit(found) * unit(expected)).sum(1).mean())
        if agreement >= MIN_AGREEMENT:
            break
    if shortcut:
        shutil.rmtree(folder)
        graph = Graph(folder, precision, graph.samples)
        graph.save(probes[0].dtype.type, shortcut(graph))
    return precision, agreement


def write_arithmetic_check(folder: Path) -> None:
    """A graph that multiplies its input by the largest 8-bit weights, to see whether the CPU saturates."""
    graph = Graph(folder, "int8")
    graph.save(np.uint8, graph("MatMulIntegerToFloat", "x", np.full((64, 64), 127, np.int8), 1.0, 1.0))
