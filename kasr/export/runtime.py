"""Runs the exported graphs."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime

from kasr import files
from kasr.export.graphs import Graphs
from kasr.hub import weights
from kasr.hub.preset import Preset
from kasr.recognition.network import Network
from kasr.search import host


class OnnxRuntime:
    """A `Runtime` that quantises each graph when it is first needed, and keeps it in the cache."""

    # A clip on each core keeps them busier than one batch spread over all, and needs no padding.
    batch_size = 1
    static_shapes = compiles_searches = False

    def __init__(self, graphs: Graphs, preset: Preset) -> None:
        self._graphs, self._preset = graphs, preset
        self._name = f"{preset.fingerprint()}-{graphs.path.stem}-{onnxruntime.__version__}"
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}
        self._lock = threading.Lock()
        self.geometry, self.preparing_seconds = graphs.geometry, 0.0
        self._cores = _cores()
        self.workers = min(self._cores, 4)
        methods = {name: partial(self._run, name) for name in self.geometry.signatures()}
        self.network: Network = SimpleNamespace(**methods)

    def search(self, function: Callable[..., Any], settings: Any, *arrays: np.ndarray) -> Any:
        return function(host, self.network, settings, *arrays)

    def model_file(self, method: str) -> Path:
        return files.cached(*self._cache_entry(method))

    def _cache_entry(self, method: str) -> tuple[str, Callable[[Path], None]]:
        def write(target: Path) -> None:
            # Only a first run pays for importing onnx.
            from kasr.export.quantize import write_model

            tensors = self._preset.weights()
            weights.check(tensors, self._graphs.shapes, self._preset.handle)
            write_model(self._graphs.read(method), tensors, target)

        return f"{self._name}-{method}.onnx", write

    def _run(self, method: str, *arguments: np.ndarray) -> Sequence[np.ndarray]:
        session = self._sessions.get(method) or self._open(method)
        return session.run(None, {f"argument_{i}": np.asarray(a) for i, a in enumerate(arguments)})

    def _open(self, method: str) -> onnxruntime.InferenceSession:
        with self._lock:
            if method not in self._sessions:
                began, options = time.perf_counter(), onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = self._cores, 3
                is_live = method in ("frontend_step", "encoder_step")
                # A pattern keeps a block for each new length. Only a stream's stay the same.
                options.enable_mem_pattern = is_live
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                options.graph_optimization_level = (
                    onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
                )
                self._sessions[method] = files.read_cached(
                    *self._cache_entry(method),
                    lambda path: onnxruntime.InferenceSession(
                        path, options, providers=["CPUExecutionProvider"]
                    ),
                )
                self.preparing_seconds += time.perf_counter() - began
        return self._sessions[method]


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
