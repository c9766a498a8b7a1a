"""ONNX Runtime, set up so that one call uses every core and many calls share them."""

import threading
from pathlib import Path

import onnxruntime

from babelens.vectors import Array

# The environment variable comes too late where the host program had already loaded the runtime.
onnxruntime.disable_telemetry_events()

_running: set[int] = set()
"""The threads that are inside any graph."""

_WORTH_SPREADING = 4
"""Lone calls before a second, multi-threaded copy of a graph is loaded. One search would not repay it."""


class Runner:
    """A saved graph as a function, which may be called from several threads at once.

    A call that is alone spreads over `threads`. Beside others it keeps to one, and wastes no time waiting.
    """

    def __init__(self, file: Path, threads: int = 1) -> None:
        self._file, self._threads, self._lone_calls, self._lock = file, threads, 0, threading.Lock()
        self._sessions = {1: _session(file, 1)}

    def __call__(self, x: Array, alone: bool = True) -> list[Array]:
        """`alone` is False where the caller knows that more calls are about to start."""
        _running.add(threading.get_ident())
        try:
            session = self._wide() if alone and len(_running) == 1 else self._sessions[1]
            return list(session.run(None, {"x": x}))
        finally:
            _running.discard(threading.get_ident())

    def _wide(self) -> onnxruntime.InferenceSession:
        with self._lock:
            self._lone_calls += 1
            threads = self._threads if self._lone_calls > _WORTH_SPREADING else 1
            if threads not in self._sessions:
                self._sessions[threads] = _session(self._file, threads)
            return self._sessions[threads]


def _session(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # The compiler has already fused what can be, and the runtime's own search would slow every start.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Workers that spin on after a call would take cores from decoding, scanning and other requests.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
