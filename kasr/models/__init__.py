"""The families of recognisers, one a file."""

from kasr.errors import PresetError
from kasr.hub.preset import Preset
from kasr.layers import WaveformFrontEnd
from kasr.layers.basic import without_random_kernels
from kasr.models import variables
from kasr.models.audio_visual import AudioVisual
from kasr.models.base import SpeechModel
from kasr.models.ctc import CTC
from kasr.models.encoding import EncoderModel
from kasr.models.hmm import HybridHMM, TandemHMM
from kasr.models.las import LAS
from kasr.models.lm import RecurrentLM
from kasr.models.mocha import MoChA
from kasr.models.saving import FAMILIES
from kasr.models.transducer import RNA, RNNT, NeuralTransducer
from kasr.models.u2 import U2
from kasr.models.whisper import Whisper

__all__ = [
    "CTC",
    "FAMILIES",
    "LAS",
    "RNA",
    "RNNT",
    "U2",
    "AudioVisual",
    "EncoderModel",
    "HybridHMM",
    "MoChA",
    "NeuralTransducer",
    "RecurrentLM",
    "SpeechModel",
    "TandemHMM",
    "Whisper",
    "load",
    "skeleton",
]


def skeleton(preset: Preset) -> SpeechModel:
    """The model that a preset describes, before its weights are in."""
    family = preset.config["family"]
    if family not in FAMILIES:
        raise PresetError(f"{preset.handle}: this kasr has no family {family!r}. Upgrade kasr.")
    config = preset.config | {"tokenizer": preset.tokenizer().get_config()}
    try:
        with without_random_kernels():
            return FAMILIES[family].from_config(config)
    except (KeyError, TypeError, ValueError) as error:
        raise PresetError(f"{preset.handle}: its config describes no model: {error}") from error


def load(preset: Preset) -> SpeechModel:
    model = skeleton(preset)
    variables.assign(model, preset.weights(), preset.handle)
    if isinstance(model, RecurrentLM):
        return model
    model.lm = preset.language_model()
    # As in wav2vec 2.0: these convolutions are costly to train, and gain little from it.
    if isinstance(model.frontend, WaveformFrontEnd):
        variables.freeze_only(model, set(map(variables.name_of, model.frontend.weights)))
    return model
