"""A speller's word times, from a network whose attention is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from kasr.errors import InputError
from kasr.recognition.kinds import recognizer_of
from kasr.recognition.network import Geometry
from kasr.text import BLANK, GraphemeTokenizer

pytestmark = pytest.mark.any_backend

GEOMETRY = Geometry(8000, 80, 200, 1, 4, decoder="speller", stride=8, ctc_heads=0, streams=False)


def recognizer(attended, probabilities):
    def encode(samples, lengths):
        frames = np.zeros((1, GEOMETRY.frame_count(lengths[0]), 1), np.float32)
        return frames, frames[..., :0], [frames.shape[1]]

    def attend(encoded, log_probs, lengths, tokens):
        attention = np.eye(-(-lengths[0] // GEOMETRY.stride))[attended]
        return np.log([probabilities]), attention[None]

    network = SimpleNamespace(encode=encode, attend=attend)
    runtime = SimpleNamespace(geometry=GEOMETRY, network=network, static_shapes=False)
    return recognizer_of(runtime, GraphemeTokenizer([BLANK, " ", "a", "b"]))


def test_words_lie_in_the_sounds_that_their_letters_attend_to():
    samples, sounds = np.zeros(16_000, np.float32), [(0.2, 0.6), (0.9, 1.2), (1.5, 1.8)]
    for start, end in sounds:
        part = np.arange(round(8000 * start), round(8000 * end))
        samples[part] = 0.5 * np.sin(part)
    speller = recognizer([3, 5, 8, 12, 15, 20, 21, 24], [0.5, 0.8, 1, 0.9, 1, 1, 0.7, 1])
    words = speller.align(samples, "ab b ba", sample_rate=8000)
    assert [(word.start, word.end) for word in words] == sounds
    assert [word.confidence for word in words] == pytest.approx([0.4, 0.9, 0.7], abs=1e-3)
    with pytest.raises(InputError, match="too long to be said"):
        speller.align(samples[:400], "abab", sample_rate=8000)
    with pytest.raises(InputError, match="cannot stream"):
        speller.stream()
