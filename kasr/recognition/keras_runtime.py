"""Runs a Keras model's own layers, compiled as well as its backend allows."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

from kasr import backend
from kasr.backend import Tensor
from kasr.recognition.network import Geometry, Network
from kasr.search import host


class KerasRuntime:
    """A `Runtime` over a model that is a `Network`. It follows the weights as they train."""

    workers = 1  # Each backend already spreads one call over all cores.

    def __init__(self, model: Any) -> None:
        self._model = model
        self.geometry: Geometry = model.geometry
        # A processor is as busy with one clip as with ten, and padding would be pure waste.
        self.batch_size = 8 if backend.has_accelerator() else 1
        self.static_shapes = backend.needs_static_shapes()
        self.compiles_searches = backend.compiles_loops()
        self._searches: dict[Hashable, Callable[..., Any]] = {}
        self._lock = threading.Lock()
        self.compilations, self.preparing_seconds = 0, 0.0
        methods = {
            name: self._compile(getattr(model, name), signature)
            for name, signature in self.geometry.signatures().items()
        }
        self.network: Network = SimpleNamespace(**methods)

    def search(self, function: Callable[..., Any], settings: Hashable, *arrays: Tensor) -> Any:
        if not self.compiles_searches:
            return function(host, self.network, settings, *arrays)
        if (function, settings) not in self._searches:
            network = SimpleNamespace(
                **{
                    name: partial(_in_float32, getattr(self._model, name))
                    for name in vars(self.network)
                }
            )
            self._searches[function, settings] = self._compile(
                lambda *arrays: function(keras.ops, network, settings, *arrays)
            )
        return self._searches[function, settings](*arrays)

    def _compile(self, function: Callable[..., Any], signature: Any = None) -> Callable[..., Any]:
        compiled = backend.compile(
            partial(_in_float32, function), lambda: self._model.weights, signature
        )

        prepared: set[Hashable] = set()

        def run(*arguments: Any) -> Any:
            shapes = tuple(map(np.shape, keras.tree.flatten(arguments)))
            key = shapes if signature is None or self.static_shapes else None
            with self._lock:  # Two threads must not trace the same layers at once.
                if key not in prepared and self.compiles_searches:
                    began = time.perf_counter()
                    compiled.prepare(*arguments)
                    prepared.add(key)
                    self.compilations += 1
                    self.preparing_seconds += time.perf_counter() - began
            outputs = compiled(*arguments)
            return keras.tree.map_structure(keras.ops.convert_to_numpy, outputs)

        return run


def _in_float32(function: Callable[..., Any], *arguments: Any) -> Any:
    """Under mixed precision too, so that state comes out in the type it went in."""

    def widen(x: Tensor) -> Tensor:
        return keras.ops.cast(x, "float32") if keras.backend.is_float_dtype(x.dtype) else x

    return keras.tree.map_structure(widen, function(*arguments))
