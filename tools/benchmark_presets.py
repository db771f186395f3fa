"""Times each preset and mode in the int8 runtime, on one core, against its own arithmetic.

python -m tools.benchmark_presets SPEECH_MANIFEST DIGITS_MANIFEST VIDEO_MANIFEST [--wenet FOLDER]

The arithmetic is the time that its matrix products would take at the core's measured peaks.
"""

import json
import math
import os
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime

import kasr
from kasr.export import CachedModels
from kasr.export.runtime import OnnxRuntime, session_options
from kasr.hub.preset import Preset
from kasr.recognition.options import MODES
from kasr.training.manifest import read_manifest

_HEADS = ("ctc_conformer", "rnnt_conformer", "rna_conformer", "neural_transducer", "mocha", "las")
_SIDE = 768


def peak(operation: str, rows: str, kernel: str, result: str) -> float:
    """Operations a second in the quickest of many square products."""
    types = {"float": np.float32, "uint8": np.uint8, "int8": np.int8}
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> peak ({rows}[n, {_SIDE}] x) => '
        f"({result}[n, {_SIDE}] y) {{ y = {operation}(x, kernel) }}"
    )
    x, weights = (np.ones((_SIDE, _SIDE), types[name]) for name in (rows, kernel))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "kernel"))
    session = onnxruntime.InferenceSession(model.SerializeToString(), session_options(1))
    seconds = timeit.repeat(lambda: session.run(None, {"x": x}), number=1, repeat=100)
    return 2 * _SIDE**3 / min(seconds)


def operations(name: str, work: Callable[[object], object]) -> np.ndarray:
    """Those in int8 and in float32, read from the shapes that ONNX Runtime's profiler records."""
    models, sessions, counts = CachedModels(Preset.open(name)), [], np.zeros(2)
    with tempfile.TemporaryDirectory() as folder:

        def profiled(method: str, _: object) -> onnxruntime.InferenceSession:
            options = session_options(1)
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/{method}"
            sessions.append(onnxruntime.InferenceSession(models.file(method), options))
            return sessions[-1]

        recognizer = kasr.from_preset(name, "int8")
        recognizer.runtime = OnnxRuntime(models.graphs.geometry, profiled)
        work(recognizer)
        for session in sessions:
            for event in json.loads(Path(session.end_profiling()).read_bytes()):
                kind = event["args"].get("op_name", "")
                if any(part in kind for part in ("MatMul", "Gemm", "Conv", "LSTM")):
                    counts[int("Integer" not in kind)] += _count(kind, event["args"])
    return counts


def _count(kind: str, node: dict) -> int:
    inputs, (output,) = (
        [next(iter(own.values()), []) for own in node[f"{side}_type_shape"]]
        for side in ("input", "output")
    )
    if kind == "LSTM":
        return 2 * math.prod(output) * 4 * (inputs[0][-1] + output[-1])
    return 2 * math.prod(output) * math.prod(inputs[1][1:] if "Conv" in kind else inputs[0][-1:])


def cases(speech: str, digits: str, video: str, wenet: str | None) -> Iterator[tuple]:
    for name in filter(None, ["u2_conformer", wenet]):
        modes = MODES if name == "u2_conformer" else ["rescore"]
        yield from ((name, speech, {"mode": mode}) for mode in modes)
        yield name, speech, {"chunk_ms": 640}
    yield from ((name, speech, {}) for name in (*_HEADS, "whisper_tiny", "whisper_base"))
    yield from ((f"hmm_{kind}_digits", digits, {}) for kind in ("hybrid", "tandem"))
    yield from ((name, video, {}) for name in ("lipreading", "av_early_fusion", "av_late_fusion"))


def measure(name: str, manifest: str, options: dict, peaks: np.ndarray) -> str:
    """The best of three passes over the manifest, whose files are read beforehand."""
    recognizer = kasr.from_preset(name, "int8")
    clips = [row.read(recognizer.reader) for row in read_manifest(manifest)]
    audio = sum(map(len, clips)) / recognizer.sample_rate

    def work(own) -> None:
        list(own.transcribe_each(([clip] for clip in clips), **options))

    taken = min(
        timeit.repeat(lambda: work(recognizer), timer=time.process_time, number=1, repeat=3)
    )
    counts = operations(name, work)
    cells = [*(counts / audio / 1e9), 1000 * taken / audio, taken / (counts / peaks).sum()]
    title = ", ".join([f"`{name}`", *(f"`{key}={value!r}`" for key, value in options.items())])
    return f"| {title} | {' | '.join(f'{cell:.1f}' for cell in cells)} |"


@click.command(help=__doc__)
@click.argument("speech")
@click.argument("digits")
@click.argument("video")
@click.option("--wenet", help="A WeNet U2++ experiment's folder.")
@click.option("--only", default="", help="A part of the names of the presets to time.")
def main(only: str, **sources: str) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    peaks = np.array(
        [peak("MatMulInteger", "uint8", "int8", "int32"), peak("MatMul", *["float"] * 3)]
    )
    print(
        "Billions of operations a second at most: {:.0f} in int8, {:.0f} in float32.\n".format(
            *peaks / 1e9
        )
    )
    print("| For a second of audio | int8 | float32 | ms | × arithmetic |\n|---|--:|--:|--:|--:|")
    for case in cases(**sources):
        if only in case[0]:
            print(measure(*case, peaks), flush=True)


if __name__ == "__main__":
    main()
