"""The WER of presets and of faster-whisper, all under Whisper's English normaliser.

python -m tools.peers MANIFEST... [--preset P]... [--faster-whisper MODEL]
"""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click
from huggingface_hub import hf_hub_download
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

import kasr
from kasr.recognition.evaluation import evaluate
from kasr.text import error_rates
from kasr.training.manifest import Utterance, read_manifest


def with_preset(handle: str, rows: Sequence[Utterance]) -> list[str]:
    language = "en" if "whisper" in handle else None
    return evaluate(kasr.from_preset(handle, "int8"), rows, language=language).hypotheses


def with_faster_whisper(model: str, rows: Sequence[Utterance]) -> list[str]:
    from faster_whisper import WhisperModel

    peer = WhisperModel(model, device="cpu", compute_type="int8")
    heard = (peer.transcribe(row.read(), language="en", beam_size=5)[0] for row in rows)
    return ["".join(segment.text for segment in segments) for segments in heard]


@click.command(help=__doc__)
@click.argument("manifests", nargs=-1, required=True)
@click.option("--preset", "presets", multiple=True)
@click.option("--faster-whisper", help="Its model's name or folder.")
@click.option("--texts", type=click.File("a"), help="Append every transcript here, as JSON Lines.")
def main(manifests, presets, faster_whisper, texts) -> None:
    spellings = Path(hf_hub_download("openai/whisper-base", "normalizer.json"))
    normalize = EnglishTextNormalizer(json.loads(spellings.read_bytes()))
    systems: dict[str, Callable] = {name: partial(with_preset, name) for name in presets}
    if faster_whisper:
        systems["faster-whisper"] = partial(with_faster_whisper, faster_whisper)
    for manifest in manifests:
        rows = read_manifest(manifest)
        for name, transcribe in systems.items():
            said, heard = [row.text for row in rows], transcribe(rows)
            wer = error_rates(map(normalize, said), map(normalize, heard)).words.rate
            print(f"{manifest}  {name}: WER {wer:.2f}", flush=True)
            if texts:
                print(
                    json.dumps({"system": name, "said": said, "heard": heard}),
                    file=texts,
                    flush=True,
                )


if __name__ == "__main__":
    main()
