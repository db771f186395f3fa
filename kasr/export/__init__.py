"""The int8 runtime: the Keras layers, exported to ONNX and run by ONNX Runtime."""

from kasr.export import graphs
from kasr.export.bundle import open_bundle, write_bundle
from kasr.export.cache import CachedModels
from kasr.export.runtime import OnnxRuntime
from kasr.hub.preset import Preset
from kasr.recognition.kinds import recognizer_of
from kasr.recognition.recognizer import Recognizer

__all__ = ["CachedModels", "graphs", "load", "open_bundle", "write_bundle"]


def load(preset: Preset) -> Recognizer:
    preset.check_recognises()
    models = CachedModels(preset)
    runtime = OnnxRuntime(models.graphs.geometry, models.read)
    return recognizer_of(
        runtime, preset.tokenizer(), preset.config.get("decoding"), preset.language_model()
    )
