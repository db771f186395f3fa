"""The int8 runtime: the Keras layers, exported to ONNX and run by ONNX Runtime."""

from kasr.export import graphs
from kasr.export.runtime import OnnxRuntime
from kasr.hub.preset import Preset
from kasr.recognition.kinds import recognizer_of
from kasr.recognition.recognizer import Recognizer


def load(preset: Preset) -> Recognizer:
    runtime = OnnxRuntime(graphs.Graphs.of(preset), preset)
    return recognizer_of(
        runtime, preset.tokenizer(), preset.config.get("decoding"), preset.language_model()
    )
