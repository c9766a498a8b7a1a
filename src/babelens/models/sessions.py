"""ONNX Runtime, set up for this product's two workloads."""

from collections.abc import Callable
from pathlib import Path

import onnxruntime

from babelens.vectors import Array

# The environment variable comes too late where the host program had already loaded the runtime.
onnxruntime.disable_telemetry_events()


def open_graph(file: Path, threads: int = 1) -> Callable[[Array], list[Array]]:
    """A saved graph as a function, which may be called from several threads at once."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # The compiler has already fused what can be, and the runtime's own search would slow every start.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Spinning workers would take cores from decoding, scanning and other requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda x: list(session.run(None, {"x": x}))
