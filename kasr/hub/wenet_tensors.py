"""WeNet's tensors under kasr's names, and in kasr's layouts."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kasr.hub import weights
from kasr.hub.weights import Weights

# Old checkpoints hold layers that were never called, and new ones their tables of sinusoids.
_UNUSED = re.compile(r".*\.(concat_linear[12]?\.(weight|bias)|(pos_enc|embed\.1)\.pe)")
_CMVN = {"encoder.global_cmvn.mean": "frontend/mean", "encoder.global_cmvn.istd": "frontend/scale"}

Layout = Callable[[np.ndarray], np.ndarray]


class _Tensor(NamedTuple):
    theirs: str
    ours: str
    shape: tuple[int, ...]
    layout: Layout = np.asarray


def convert(
    tensors: Weights, model: dict[str, Any], units: int, end: int, has_cmvn: bool, source: object
) -> Weights:
    """`model` is a `U2`'s settings, and `end` the unit that starts and ends WeNet's sentences."""
    tensors = {name: value for name, value in tensors.items() if not _UNUSED.fullmatch(name)}
    width, bins = model["frontend"]["width"], model["frontend"]["bins"]
    if not has_cmvn and not _CMVN.keys() & tensors.keys():
        tensors |= dict(zip(_CMVN, np.outer([0, 1], np.ones(bins)).astype(np.float32), strict=True))
    table = [*_frontend(**model["frontend"]), *_encoder(width, model["encoder"])]
    table += _linear("ctc.ctc_lo", "ctc/logits", units, width)

    # kasr's decoders start and end with the blank, so in them the two units change places.
    order = np.arange(units)
    order[[0, end]] = end, 0
    left, reverse = model["decoder"], model.get("reverse_decoder")
    if reverse:
        table += _decoder("decoder.left_decoder", "decoder", width, left, order)
        table += _decoder("decoder.right_decoder", "reverse_decoder", width, left | reverse, order)
    else:
        table += _decoder("decoder", "decoder", width, left, order)
    weights.check(tensors, {row.theirs: row.shape for row in table}, source)
    return {row.ours: row.layout(tensors[row.theirs]) for row in table}


def _frontend(width: int, bins: int, channels: int, factor: int) -> Iterator[_Tensor]:
    yield from (_Tensor(theirs, ours, (bins,)) for theirs, ours in _CMVN.items())
    for index, name, inputs, size in ((0, "first", 1, 3), (2, "second", channels, factor - 1)):
        yield from _layer(
            f"encoder.embed.conv.{index}",
            f"frontend/subsampling/{name}",
            (channels, inputs, size, size),
            lambda kernel: kernel.transpose(2, 3, 1, 0),
        )
    # WeNet flattens channel by channel, and Keras bin by bin.
    yield from _layer(
        "encoder.embed.out.0" if factor == 4 else "encoder.embed.linear",
        "frontend/subsampling/projection",
        (width, channels * ((bins + 1) // factor - 1)),
        lambda kernel: kernel.reshape(width, channels, -1).T.reshape(-1, width),
    )


def _encoder(width: int, settings: dict[str, Any]) -> Iterator[_Tensor]:
    heads, hidden, taps = (settings["block"][k] for k in ("heads", "hidden_width", "kernel_size"))
    for i in range(settings["depth"]):
        theirs, ours = f"encoder.encoders.{i}", f"encoder/block_{i}"
        yield from _feed_forward(f"{theirs}.feed_forward_macaron", f"{ours}/macaron", width, hidden)
        yield from _feed_forward(f"{theirs}.feed_forward", f"{ours}/feed_forward", width, hidden)
        yield from _relative_attention(f"{theirs}.self_attn", f"{ours}/attention", width, heads)
        yield from _convolution(f"{theirs}.conv_module", f"{ours}/convolution", width, taps)
        for short, name in (
            ("ff_macaron", "macaron"),
            ("mha", "attention"),
            ("conv", "convolution"),
            ("ff", "feed_forward"),
            ("final", "final"),
        ):
            yield from _norm(f"{theirs}.norm_{short}", f"{ours}/{name}_norm", width)
    yield from _norm("encoder.after_norm", "encoder/norm", width)


def _decoder(
    root: str, name: str, width: int, settings: dict[str, Any], order: np.ndarray
) -> Iterator[_Tensor]:
    shape, hidden = (len(order), width), settings["hidden_width"]
    yield _Tensor(
        f"{root}.embed.0.weight", f"{name}/embedding/embeddings", shape, lambda x: x[order]
    )
    for i in range(settings["depth"]):
        theirs, ours = f"{root}.decoders.{i}", f"{name}/block_{i}"
        yield from _attention(f"{theirs}.self_attn", f"{ours}/attention", width)
        yield from _attention(f"{theirs}.src_attn", f"{ours}/memory_attention", width)
        yield from _feed_forward(f"{theirs}.feed_forward", f"{ours}/feed_forward", width, hidden)
        for j in range(3):
            yield from _norm(f"{theirs}.norm{j + 1}", f"{ours}/norm_{j}", width)
    yield from _norm(f"{root}.after_norm", f"{name}/norm", width)
    for row in _linear(f"{root}.output_layer", f"{name}/logits", *shape):
        yield row._replace(layout=lambda x: x[order].T)


def _relative_attention(theirs: str, ours: str, width: int, heads: int) -> Iterator[_Tensor]:
    yield from _attention(theirs, ours, width)
    yield next(_linear(f"{theirs}.linear_pos", f"{ours}/position", width, width))  # It has no bias.
    for letter, name in (("u", "content"), ("v", "position")):
        names = f"{theirs}.pos_bias_{letter}", f"{ours}/{name}_bias"
        yield _Tensor(*names, (heads, width // heads), lambda bias: bias[:, None])


def _attention(theirs: str, ours: str, width: int) -> Iterator[_Tensor]:
    for short, name in (("q", "query"), ("k", "key"), ("v", "value"), ("out", "merge")):
        yield from _linear(f"{theirs}.linear_{short}", f"{ours}/{name}", width, width)


def _convolution(theirs: str, ours: str, width: int, taps: int) -> Iterator[_Tensor]:
    yield from _linear(f"{theirs}.pointwise_conv1", f"{ours}/expand", 2 * width, width, 1)
    yield from _linear(f"{theirs}.depthwise_conv", ours, width, 1, taps)
    yield from _norm(f"{theirs}.norm", f"{ours}/norm", width)
    yield from _linear(f"{theirs}.pointwise_conv2", f"{ours}/contract", width, width, 1)


def _feed_forward(theirs: str, ours: str, width: int, hidden: int) -> Iterator[_Tensor]:
    yield from _linear(f"{theirs}.w_1", f"{ours}/expand", hidden, width)
    yield from _linear(f"{theirs}.w_2", f"{ours}/contract", width, hidden)


def _norm(theirs: str, ours: str, width: int) -> Iterator[_Tensor]:
    yield _Tensor(f"{theirs}.weight", f"{ours}/gamma", (width,))
    yield _Tensor(f"{theirs}.bias", f"{ours}/beta", (width,))


def _linear(theirs: str, ours: str, *shape: int) -> Iterator[_Tensor]:
    return _layer(theirs, ours, shape, lambda kernel: kernel.reshape(shape[0], -1).T)


def _layer(theirs: str, ours: str, shape: tuple[int, ...], layout: Layout) -> Iterator[_Tensor]:
    yield _Tensor(f"{theirs}.weight", f"{ours}/kernel", shape, layout)
    yield _Tensor(f"{theirs}.bias", f"{ours}/bias", shape[:1])
