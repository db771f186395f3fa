"""Runs the exported graphs."""

import os
import threading
import time
from collections import Counter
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

_CROWDED_CALLS = 8  # After so many, a method's second session has repaid the time to open it.

_Session = tuple[onnxruntime.InferenceSession, dict[str, Any]]
"""With the inputs that never change."""


class OnnxRuntime:
    """A `Runtime`. `read(method, load)` gives what `load` makes of that method's file."""

    # A clip on each core keeps them busier than one batch spread over all, and needs no padding.
    batch_size = 1
    static_shapes = compiles_searches = False

    def __init__(self, geometry: Any, read: Callable[[str, Callable[[Path], Any]], Any]) -> None:
        self._read = read
        self._sessions: dict[tuple[str, int], _Session] = {}
        self._callers: set[int] = set()
        self._crowded: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.geometry, self.preparing_seconds = geometry, 0.0
        self._cores = _cores()
        self.workers = min(self._cores, 4)
        methods = {name: partial(self._run, name) for name in self.geometry.signatures()}
        self.network: Network = SimpleNamespace(**methods)

    def search(self, function: Callable[..., Any], settings: Any, *arrays: np.ndarray) -> Any:
        return function(host, self.network, settings, *arrays)

    def _run(self, method: str, *arguments: np.ndarray) -> Sequence[np.ndarray]:
        given = {f"argument_{i}": np.asarray(argument) for i, argument in enumerate(arguments)}
        self._callers.add(caller := threading.get_ident())
        try:
            key = method, self._threads(method)
            session, fixed = self._sessions.get(key) or self._open(*key)
            return session.run(None, given | fixed)
        finally:
            self._callers.remove(caller)

    def _threads(self, method: str) -> int:
        """When every core has a caller, one that shares out its work only waits for a core."""
        if len(self._callers) < self._cores:
            return self._cores
        self._crowded[method] += 1
        return 1 if self._crowded[method] > _CROWDED_CALLS else self._cores

    def _open(self, method: str, threads: int) -> _Session:
        with self._lock:
            if (method, threads) not in self._sessions:
                began, options = time.perf_counter(), self._options(method, threads)
                session = self._read(method, partial(_session, options=options))
                fixed = {value.name: levels() for value in session.get_overridable_initializers()}
                self._sessions[method, threads] = session, fixed
                if threads == self._cores:  # The other is opened for speed, so counts as work.
                    self.preparing_seconds += time.perf_counter() - began
        return self._sessions[method, threads]

    def _options(self, method: str, threads: int) -> onnxruntime.SessionOptions:
        streams = method in ("frontend_step", "encoder_step")
        # A chunk's products are over sooner than a sleeping thread wakes.
        options = session_options(threads, spin=streams)
        # A pattern keeps a block for each new length. Only a stream's stay the same.
        options.enable_mem_pattern = streams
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


def session_options(cores: int, spin: bool = False) -> onnxruntime.SessionOptions:
    """For a model that is already optimised. Threads that `spin` stay awake until a run ends."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def _session(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
