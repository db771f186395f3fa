"""The papers' equations in float64 NumPy, for one unpadded sequence, with a layer's weights."""

import numpy as np
from keras import ops
from scipy.special import erf, expit, log_softmax, softmax


def value(variable):
    return ops.convert_to_numpy(variable).astype(np.float64)


def linear(layer, x):
    return x @ value(layer.kernel) + (value(layer.bias) if layer.use_bias else 0)


def norm(layer, x):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return x * value(layer.gamma) + value(layer.beta)


def swish(x):
    return x * expit(x)


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def feed_forward(layer, x, activation=swish):
    return linear(layer.contract, activation(linear(layer.expand, x)))


def sinusoid(position, width):
    channels = np.arange(width)
    angles = np.asarray(position)[..., None] / 10_000 ** (channels // 2 * 2 / width)
    return np.where(channels % 2, np.cos(angles), np.sin(angles))


def attention(layer, x, memory=None, bias=0.0):
    def heads(y):
        return y.reshape(*y.shape[:-1], layer.heads, -1)

    memory = x if memory is None else memory
    q = heads(linear(layer.query, x))
    k, v = heads(linear(layer.key, memory)), heads(linear(layer.value, memory))
    scores = np.einsum("ihd,jhd->hij", q, k)
    if layer.relative_positions:
        distances = np.subtract.outer(np.arange(len(x)), np.arange(len(x)))
        r = heads(linear(layer.position, sinusoid(distances, x.shape[-1])))
        scores += np.einsum("hd,jhd->hj", value(layer.content_bias)[:, 0], k)[:, None]
        scores += np.einsum("ihd,ijhd->hij", q + value(layer.position_bias)[:, 0], r)
    weights = softmax(scores / np.sqrt(q.shape[-1]) + bias, axis=-1)
    return linear(layer.merge, np.einsum("hij,jhd->ihd", weights, v).reshape(x.shape))


def convolution(layer, x):
    signal, gate = np.split(linear(layer.expand, x), 2, axis=-1)
    channels = zip((signal * expit(gate)).T, value(layer.kernel).T, strict=True)
    filtered = np.stack([np.convolve(row, taps[::-1])[: len(x)] for row, taps in channels], -1)
    return linear(layer.contract, swish(norm(layer.norm, filtered + value(layer.bias))))


def conformer_block(block, x):
    x = x + feed_forward(block.first_half, norm(block.macaron_norm, x)) / 2
    x = x + attention(block.attention, norm(block.attention_norm, x))
    x = x + convolution(block.convolution, norm(block.convolution_norm, x))
    x = x + feed_forward(block.feed_forward, norm(block.feed_forward_norm, x)) / 2
    return norm(block.final_norm, x)


def wav2vec2_block(block, x):
    x = norm(block.attention_norm, x + attention(block.attention, x))
    return norm(block.final_norm, x + feed_forward(block.feed_forward, x, gelu))


def decoder(layer, tokens, memory):
    x = value(layer.embedding.embeddings)[[0, *tokens]] * np.sqrt(layer.width)
    steps, slots = np.arange(len(x)), np.arange(len(memory))
    back = np.subtract.outer(steps, steps)
    limit = np.inf if layer.context is None else layer.context
    bias, memory_bias = np.where((back >= 0) & (back <= limit), 0, -np.inf), 0.0
    if layer.distance_bias:
        slopes = 16 ** -np.linspace(0, 1, layer.heads)[:, None, None]
        bias = bias - slopes * back
        memory_bias = -slopes * np.abs(np.subtract.outer(steps, slots))
    else:
        x, memory = x + sinusoid(steps, layer.width), memory + sinusoid(slots, layer.width)
    for block in layer.blocks:
        x = x + attention(block.attention, norm(block.norms[0], x), bias=bias)
        x = x + attention(block.memory_attention, norm(block.norms[1], x), memory, memory_bias)
        x = x + feed_forward(block.feed_forward, norm(block.norms[2], x), lambda y: y.clip(0))
    return log_softmax(linear(layer.logits, norm(layer.norm, x)), axis=-1)
