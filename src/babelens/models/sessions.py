"""ONNX Runtime, set up so that one call uses every core and many calls share them."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import onnxruntime

from babelens.vectors import Array

# The environment variable comes too late where the host program had already loaded the runtime.
onnxruntime.disable_telemetry_events()

_running: set[int] = set()
"""The threads that are inside any graph."""


def open_graph(file: Path, threads: int = 1) -> Callable[[Array], list[Array]]:
    """A saved graph as a function, which may be called from several threads at once.

    A call spreads over `threads` if it is alone. Beside others it keeps to one, which wastes no time waiting.
    """
    session, loading = cache(lambda count: _session(file, count)), threading.Lock()
    session(threads)

    def run(x: Array) -> list[Array]:
        _running.add(threading.get_ident())
        try:
            with loading:
                chosen = session(threads if len(_running) == 1 else 1)
            return list(chosen.run(None, {"x": x}))
        finally:
            _running.discard(threading.get_ident())

    return run


def _session(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # The compiler has already fused what can be, and the runtime's own search would slow every start.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Workers that spin on after a call would take cores from decoding, scanning and other requests.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
