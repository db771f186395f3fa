"""A preset's int8 models, each made when it is first needed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime

from kasr import files
from kasr.export.graphs import Graphs
from kasr.hub import weights
from kasr.hub.preset import Preset

_QUANTIZATION = 3  # Raise it when that changes.


class CachedModels:
    def __init__(self, preset: Preset) -> None:
        self.graphs, self._preset = Graphs.of(preset), preset
        preset.check_base()
        # Heads that leave their base's encoder as it is share its files, which are the large ones.
        self._prints = {self.graphs.path: preset.fingerprint()}
        if self.graphs.encoder:
            self._prints[self.graphs.encoder] = preset.holder_of(weights.ENCODER).fingerprint()

    def file(self, method: str) -> Path:
        return files.cached(*self._entry(method))

    def read(self, method: str, read: Callable[[Path], Any]) -> Any:
        return files.read_cached(*self._entry(method), read)

    def _entry(self, method: str) -> tuple[str, Callable[[Path], None]]:
        def write(target: Path) -> None:
            # Only a first run pays for importing onnx.
            from kasr.export.quantize import write_model

            tensors = self._preset.weights()
            weights.check(tensors, self.graphs.shapes, self._preset.handle)
            write_model(self.graphs.read(method), tensors, target)

        source = self.graphs.file(method)
        made_by = f"{onnxruntime.__version__}-{_QUANTIZATION}"
        return f"{self._prints[source]}-{source.stem}-{made_by}-{method}.onnx", write
