"""WeNet's train.yaml, in any of its three layouts, as the config of a `U2`."""

from typing import Any

from kasr.hub.weights import Weights

_FACTORS = {"conv2d": 4, "conv2d6": 6}
_NORMS = {"normalize_before": True, "layer_norm_type": "layer_norm", "norm_eps": 1e-5}
# Settings that change the arithmetic, and the one value of each that kasr has. The others that
# matter change the tensors, and are caught there.
_FIXED: dict[str, dict[str, Any]] = {
    "": {"model": "asr_model", "encoder": "conformer"},
    "encoder_conf": {
        **_NORMS,
        "causal": True,
        "cnn_module_norm": "layer_norm",
        "pos_enc_layer_type": "rel_pos",
        "selfattention_layer_type": "rel_selfattn",
        "activation_type": "swish",
        "concat_after": False,
        "conv_norm_eps": 1e-5,
        "final_norm": True,
    },
    "decoder_conf": {
        **_NORMS,
        "input_layer": "embed",
        "activation_type": "relu",
        "concat_after": False,
        "src_attention": True,
    },
    "model_conf": {"apply_non_blank_embedding": False},
    "ctc_conf": {"ctc_blank_id": 0},
    "dataset_conf": {"feats_type": "fbank"},
    "dataset_conf.resample_conf": {"resample_rate": 16_000},
    "dataset_conf.fbank_conf": {"frame_length": 25, "frame_shift": 10, "window_type": "povey"},
    "collate_conf.feature_extraction_conf": {
        "feature_type": "fbank",
        "frame_length": 25,
        "frame_shift": 10,
        "using_pitch": False,
    },
}
# Where WeNet's default is not that value.
_DEFAULTS = {"causal": False, "cnn_module_norm": "batch_norm"}
# WeNet's recipes add 0.3 of the CTC score to the decoders'. kasr's two shares sum to 1.
_DECODING = {"mode": "rescore", "beam_size": 10, "ctc_weight": round(0.3 / 1.3, 6)}


def check(recipe: dict[str, Any]) -> None:
    """Refuse a model whose tensors might fit, but which computes something else."""
    for section, settings in _FIXED.items():
        for key, supported in settings.items():
            value = _section(recipe, section).get(key, _DEFAULTS.get(key, supported))
            if value != supported:
                name = f"{section}.{key}".lstrip(".")
                raise ValueError(f"its {name} is {value!r}, and kasr has only {supported!r}.")


def describe(recipe: dict[str, Any], tensors: Weights) -> dict[str, Any]:
    encoder, decoder, losses = (
        _section(recipe, f"{k}_conf") for k in ("encoder", "decoder", "model")
    )
    if (subsampling := encoder.get("input_layer", "conv2d")) not in _FACTORS:
        raise ValueError(f"its input_layer is {subsampling!r}; kasr has {' and '.join(_FACTORS)}.")
    width = encoder.get("output_size", 256)
    bins = (
        _section(recipe, "dataset_conf.fbank_conf").get("num_mel_bins")
        or _section(recipe, "collate_conf.feature_extraction_conf").get("mel_bins")
        or recipe.get("input_dim", 80)
    )
    # A published recipe and its checkpoint disagree on this size, so the tensor decides.
    filters = tensors.get("encoder.encoders.0.conv_module.depthwise_conv.weight")
    kernel_size = encoder.get("cnn_module_kernel", 15) if filters is None else filters.shape[-1]
    block = {"kernel_size": kernel_size, "relative_positions": "unshifted", "pad_input": True}
    chunks = "dynamic" if encoder.get("use_dynamic_chunk") else encoder.get("static_chunk_size")
    model = {
        "frontend": {
            "width": width,
            "bins": bins,
            "channels": width,
            "factor": _FACTORS[subsampling],
        },
        "encoder": {
            "depth": encoder.get("num_blocks", 6),
            "block": _sizes(encoder) | block,
            "scale_input": True,
            "final_norm": True,
        },
        "decoder": {"depth": decoder.get("num_blocks", 6), **_sizes(decoder)},
        "spec_augment": None,
        "compress_memory": False,
        "raw_memory": True,
        "ctc_weight": losses.get("ctc_weight", 0.5),
        "label_smoothing": losses.get("lsm_weight", 0.0),
        "label_divergence": True,
        "training_chunks": chunks or None,
    }
    if depth := decoder.get("r_num_blocks"):
        weight = losses.get("reverse_weight", 0.0)
        model |= {"reverse_decoder": {"depth": depth}, "reverse_loss_weight": weight}
        model |= {} if weight else {"reverse_score_weight": 0.0}  # It was never trained.
    about = {"description": f"A {'U2++' if depth else 'U2'} Conformer, converted from WeNet."}
    return {"family": "u2", "model": model, "decoding": dict(_DECODING), "about": about}


def _sizes(section: dict[str, Any]) -> dict[str, Any]:
    return {
        "heads": section.get("attention_heads", 4),
        "hidden_width": section.get("linear_units", 2048),
        "dropout": section.get("dropout_rate", 0.1),
    }


def _section(recipe: dict[str, Any], path: str) -> dict[str, Any]:
    for key in filter(None, path.split(".")):
        recipe = recipe.get(key) or {}
    return recipe
