import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import kasr
from kasr.media import read_audio

AUDIO = Path(__file__).parents[1] / "examples" / "audio"


class Clip(NamedTuple):
    path: Path
    text: str
    samples: np.ndarray


@pytest.fixture(scope="session")
def speech():
    """The bundled sentences, by name."""
    rows = map(json.loads, (AUDIO / "clips.jsonl").read_text().splitlines())
    paths = {AUDIO / row["audio"]: row["text"] for row in rows}
    return {path.stem: Clip(path, text, read_audio(path)) for path, text in paths.items()}


@pytest.fixture(scope="session")
def int8(speech):
    """Already used once, so that the base is downloaded and no test sees its progress bar."""
    recognizer = kasr.from_preset("u2_conformer", "int8")
    recognizer.transcribe(speech["young_man"].path)
    return recognizer
