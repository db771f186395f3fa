"""Reads the tensors that `torch.save` wrote, without PyTorch and without running their pickle."""

import io
import math
import pickle
import zipfile
from typing import Any

import numpy as np

from kasr.hub.weights import Weights

_STORAGES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8"}


def read(data: bytes) -> Weights:
    """A flat state dict, as float32. Anything else is a `ValueError`."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        raise ValueError("its tensors are cut short, or were saved by a PyTorch older than 1.6.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        state = _Unpickler(archive).load()
    if not isinstance(state, dict) or not all(isinstance(v, np.ndarray) for v in state.values()):
        raise ValueError("its tensor file holds more than a mapping from names to tensors.")
    return {name: value.astype(np.float32, copy=False) for name, value in state.items()}


class _Unpickler(pickle.Unpickler):
    """Imports nothing: the few names that a state dict needs get stand-ins, and no other passes."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._top = archive, archive.namelist()[0].partition("/")[0]
        super().__init__(io.BytesIO(archive.read(f"{self._top}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        # Stand-ins are made anew, since a pickle can set attributes on whatever it is given.
        if (module, name) == ("collections", "OrderedDict"):
            return type(name, (dict,), {})
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _view(*arguments[:4])
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        raise ValueError(f"its tensor file asks for {module}.{name}; only plain tensors are read.")

    def persistent_load(self, pid: Any) -> np.ndarray:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGES.values():
            raise ValueError(f"its tensor file has a storage of type {dtype!r}.")
        return np.frombuffer(self._archive.read(f"{self._top}/data/{key}"), dtype)


def _view(storage: np.ndarray, offset: int, shape: Any, strides: Any) -> np.ndarray:
    size = storage.itemsize
    if math.prod(shape) > storage.size:
        raise ValueError("one of its tensors is larger than its storage.")
    # Unlike `as_strided`, this checks the bounds.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
