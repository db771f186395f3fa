"""What every public layer promises: its config rebuilds it, and it runs in half precision."""

import json

import keras
import numpy as np
import pytest
from scipy.special import log_softmax

from kasr import layers
from tests.layers import feature_cases, lip_cases
from tests.layers.helpers import assert_close, ints, noise, randomized, run, zero_state

FRAMES, LENGTHS = noise(2, 9, 8), ints([9, 0])
AUDIO = (0.1 * noise(2, 1400), ints([1400, 0]))
BLOCK = {"heads": 2, "kernel_size": 2, "hidden_width": 8, "macaron": False, "activation": "gelu"}
ENCODER = {
    "depth": 1,
    "block": BLOCK | {"relative_positions": "unshifted", "pad_input": True},
    "scale_input": True,
    "final_norm": True,
    "chunk_mask": {"left_context": 3, "lookahead": 1, "dynamic_sizes": (2, 3)},
    "positions": {"kernel_size": 4, "groups": 2, "lookahead": 1},
}
DECODER = {"vocabulary_size": 6, "width": 8, "depth": 1, "heads": 2, "context": 2}
WAVEFORM = {"width": 8, "channels": 8, "kernel_sizes": (10, 3), "strides": (5, 2)}

# Each layer's options, inputs, and keyword arguments.
CASES = {
    "CTCCompressor": ({"width": 8}, (FRAMES, log_softmax(noise(2, 9, 3), axis=-1), LENGTHS), {}),
    "CTCHead": ({"vocabulary_size": 6}, (FRAMES,), {}),
    "CausalConvolution": ({"kernel_size": 2, "channels": 8}, (FRAMES,), {}),
    "ChunkMask": (ENCODER["chunk_mask"], (FRAMES, LENGTHS), {"chunk_size": 2}),
    "ConformerBlock": (BLOCK, (FRAMES,), {}),
    "ConformerEncoder": (ENCODER, (FRAMES, LENGTHS), {"chunk_size": 2}),
    "ConvolutionalPositions": (ENCODER["positions"], (FRAMES,), {"chunked": True}),
    "FeedForward": ({"hidden_width": 8, "activation": "gelu"}, (FRAMES,), {}),
    "Filterbank": ({"bins": 12, "sample_rate": 8000}, AUDIO, {}),
    "FilterbankFrontEnd": ({"width": 8, "bins": 12, "channels": 2}, AUDIO, {}),
    "LayerNorm": ({"epsilon": 0.5}, (FRAMES,), {}),
    "Linear": ({"units": 8, "use_bias": False}, (FRAMES,), {}),
    "LogMelFrontEnd": ({"width": 8, "bins": 12, "frames": 5}, AUDIO, {}),
    "MultiHeadAttention": ({"heads": 2, "relative_positions": True}, (FRAMES,), {}),
    "SpecAugment": ({"time_share": 1e3, "time_span": 2}, (FRAMES,), {"training": True}),
    "Subsampling": ({"width": 8, "channels": 2, "factor": 6}, (noise(2, 11, 12), LENGTHS), {}),
    "TransformerDecoder": (DECODER, (ints([[[1, 2]], [[3, 4]]]), FRAMES, ints([9, 1])), {}),
    "TransformerEncoder": ({"depth": 1, "heads": 2, "hidden_width": 8}, (FRAMES, LENGTHS), {}),
    "WaveformFrontEnd": (WAVEFORM, AUDIO, {"chunk_size": 2}),
}
TEXTS, SPEECH = ints([[1, 2], [3, 4]]), (FRAMES, ints([9, 1]))
LOOKING = (
    noise(2, 3, 8),
    FRAMES,
    np.eye(9, dtype="f4")[None, :3].repeat(2, 0),
    FRAMES[:, None, :, 0] < 1,
)
HEAD = {"vocabulary_size": 6, "width": 8, "embedding_width": 4}
CASES |= {
    "Adapter": ({"width": 4, "depth": 2, "kernel_size": 2}, (FRAMES,), {}),
    "AdditiveAttention": ({"width": 8}, LOOKING, {}),
    "BLSTM": ({"units": 3}, SPEECH, {}),
    "DotAttention": ({"width": 8}, LOOKING, {}),
    "Halving": ({"kind": "time_delay"}, SPEECH, {}),
    "LSTM": ({"units": 3}, (FRAMES,), {}),
    "Listener": ({"width": 2, "depth": 2, "halvings": 1, "downsampling": "pooling"}, SPEECH, {}),
    "LocationAttention": ({"width": 8, "reach": 2}, LOOKING, {}),
    "MonotonicChunkAttention": ({"width": 4, "chunk": 2}, (*LOOKING, noise(2, 3, 9)), {}),
    "Speller": (HEAD | {"attention": "dot", "window": [1, 2]}, (TEXTS[:, None], *SPEECH), {}),
    "TransducerDecoder": (HEAD | {"joint_width": 8}, (TEXTS, FRAMES), {}),
    "TruncatedAttention": ({"units": 2, "span": [2, 1], "heads": 2}, SPEECH, {}),
    "WindowedTransducerDecoder": (
        HEAD | {"joint_width": 2, "window": 2, "heads": 2},
        (TEXTS, FRAMES),
        {},
    ),
}
CASES |= feature_cases.CASES | lip_cases.CASES
PUBLIC = [
    name
    for name in layers.__all__
    if isinstance(kind := getattr(layers, name), type) and issubclass(kind, keras.Layer)
]
ALWAYS_FLOAT32 = {"Filterbank", "NormalizedFilters", *feature_cases.ALWAYS_FLOAT32}


def built_for(name):
    """A decoder takes its tokens first, and is built for its memory."""
    inputs = CASES[name][1]
    return inputs[1 if name.endswith(("Speller", "TransducerDecoder")) else 0].shape


def make(name, **extra):
    options = CASES[name][0]
    return randomized(lambda: getattr(layers, name)(**options, **extra), built_for(name))


def through_json(layer):
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
    config.pop("build_config", None)
    return keras.saving.deserialize_keras_object(config)


def plain(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_config_rebuilds_the_layer_in_half_precision(name):
    options, inputs, keywords = CASES[name]
    half = getattr(layers, name)(**options, dtype="mixed_bfloat16")
    copy, exact = randomized(lambda: through_json(half), built_for(name)), make(name)

    config = copy.get_config()
    assert plain({key: config[key] for key in options}) == plain(options)
    assert [w.shape for w in copy.weights] == [w.shape for w in exact.weights]
    for part in copy._flatten_layers():
        pinned = type(part).__name__ in ALWAYS_FLOAT32
        assert part.compute_dtype == ("float32" if pinned else "bfloat16"), part.name

    outputs = run(lambda *x: [layer(*x, **keywords) for layer in (copy, exact)], *inputs)
    for ours, theirs in zip(*map(keras.tree.flatten, outputs), strict=True):
        assert np.isfinite(ours).all()
        assert_close(ours[:1].astype(float), theirs[:1].astype(float), 0.15)


@pytest.fixture
def global_float16():
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16")
    yield
    keras.config.set_dtype_policy(before)


@pytest.mark.usefixtures("global_float16")
def test_a_stream_runs_in_float16_and_gives_float32_scores():
    front, encoder, head, bridge, decoder = map(
        make,
        ["WaveformFrontEnd", "ConformerEncoder", "CTCHead", "CTCCompressor", "TransformerDecoder"],
    )

    def step(samples, sample_counts, counts, tokens, state, cache, past):
        frames, _ = front.step(samples, sample_counts, state)
        encoded, _ = encoder.step(frames, counts, 0, 2, cache)
        log_probs = head(encoded)
        memory, slots = bridge(encoded, log_probs, counts)
        predicted, _ = decoder.step(tokens, 0, decoder.project(memory), slots, past)
        dtypes = [keras.backend.standardize_dtype(x.dtype) for x in (encoded, log_probs, predicted)]
        assert dtypes == ["float16", "float32", "float32"]
        return log_probs, predicted

    shapes = front.state_shapes(), encoder.cache_shapes(), decoder.cache_shapes()
    inputs = noise(2, 50), ints([50, 0]), ints([3, 0]), ints([[0], [0]])
    for log_probs in run(step, *inputs, *(zero_state(part, 2) for part in shapes)):
        assert_close(np.exp(log_probs).sum(-1), 1)


def test_a_saved_model_loads_with_its_weights(tmp_path):
    encoder, path = make("ConformerEncoder"), tmp_path / "model.keras"
    inputs = keras.Input((None, 8)), keras.Input((), dtype="int32")
    model = keras.Model(inputs, encoder(*inputs, chunk_size=2)[0])
    model.save(path)
    loaded = keras.saving.load_model(path)
    expected, actual = run(lambda *x: (model(x), loaded(x)), FRAMES, LENGTHS)
    assert_close(actual, expected)
