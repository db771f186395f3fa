"""The kinds of network, and the recogniser that each needs."""

from typing import Any

from kasr.recognition.hmm import HMMGeometry, HMMRecognizer
from kasr.recognition.network import Geometry, Runtime
from kasr.recognition.prompted import PromptedGeometry
from kasr.recognition.prompted_recognizer import PromptedRecognizer
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.spelling import SpellingRecognizer


def geometry_of(fields: dict[str, Any]) -> Geometry | PromptedGeometry:
    if "multilingual" in fields:
        return PromptedGeometry(**fields)
    return (HMMGeometry if fields.get("decoder") == "hmm" else Geometry)(**fields)


def recognizer_of(runtime: Runtime, *arguments: Any) -> Recognizer:
    geometry = runtime.geometry
    if isinstance(geometry, PromptedGeometry):
        return PromptedRecognizer(runtime, *arguments)
    if isinstance(geometry, HMMGeometry):
        return HMMRecognizer(runtime, *arguments)
    return (Recognizer if geometry.ctc_heads else SpellingRecognizer)(runtime, *arguments)
