"""Runs the exported graphs."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime

from kasr.media import Reader
from kasr.recognition.network import Network
from kasr.search import host


class OnnxRuntime:
    """A `Runtime`. `read(method, load)` gives what `load` makes of that method's file."""

    # A clip on each core keeps them busier than one batch spread over all, and needs no padding.
    batch_size = 1
    static_shapes = compiles_searches = False

    def __init__(self, geometry: Any, read: Callable[[str, Callable[[Path], Any]], Any]) -> None:
        self._read = read
        self._sessions: dict[str, tuple[onnxruntime.InferenceSession, dict[str, Any]]] = {}
        self._lock = threading.Lock()
        self.geometry, self.preparing_seconds = geometry, 0.0
        self._cores = _cores()
        self.workers = min(self._cores, 4)
        methods = {name: partial(self._run, name) for name in self.geometry.signatures()}
        self.network: Network = SimpleNamespace(**methods)

    def search(self, function: Callable[..., Any], settings: Any, *arrays: np.ndarray) -> Any:
        return function(host, self.network, settings, *arrays)

    def _run(self, method: str, *arguments: np.ndarray) -> Sequence[np.ndarray]:
        session, fixed = self._sessions.get(method) or self._open(method)
        given = {f"argument_{i}": np.asarray(argument) for i, argument in enumerate(arguments)}
        return session.run(None, given | fixed)

    def _open(self, method: str) -> tuple[onnxruntime.InferenceSession, dict[str, Any]]:
        with self._lock:
            if method not in self._sessions:
                began = time.perf_counter()
                session = self._read(method, partial(_session, options=self._options(method)))
                fixed = {value.name: levels() for value in session.get_overridable_initializers()}
                self._sessions[method] = session, fixed
                self.preparing_seconds += time.perf_counter() - began
        return self._sessions[method]

    def _options(self, method: str) -> onnxruntime.SessionOptions:
        options = session_options(self._cores)
        # A pattern keeps a block for each new length. Only a stream's stay the same.
        options.enable_mem_pattern = method in ("frontend_step", "encoder_step")
        if method == "encode" and Reader.of(self.geometry).shape:
            # Filters for pictures gain by a layout that depends on the processor, so is not saved.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        return options


@cache
def levels() -> np.ndarray:
    """127 if this processor multiplies whole bytes exactly, and otherwise 63."""
    probe = _session(Path(__file__).with_name("bundled") / "probe.onnx", session_options(1))
    (sums,) = probe.run(None, {"x": np.full((8, 64), 255, np.uint8)})
    return np.array(127 if (sums == 64 * 255 * 127).all() else 63, np.float32)


def session_options(cores: int) -> onnxruntime.SessionOptions:
    """For a model that is already optimised."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def _session(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
