"""The two kinds of network, and the recogniser that each needs."""

from typing import Any

from kasr.recognition.network import Geometry, Runtime
from kasr.recognition.prompted import PromptedGeometry
from kasr.recognition.prompted_recognizer import PromptedRecognizer
from kasr.recognition.recognizer import Recognizer


def geometry_of(fields: dict[str, Any]) -> Geometry | PromptedGeometry:
    return (PromptedGeometry if "multilingual" in fields else Geometry)(**fields)


def recognizer_of(runtime: Runtime, *arguments: Any) -> Recognizer:
    is_prompted = isinstance(runtime.geometry, PromptedGeometry)
    return (PromptedRecognizer if is_prompted else Recognizer)(runtime, *arguments)
