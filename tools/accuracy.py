"""The WER of every mode, and how well confidences and hotwords work, encoding each clip once.

python -m tools.accuracy MANIFEST... [--preset P] [--common-words TEXT_FILE]
"""

import hashlib
import re
from collections import Counter
from pathlib import Path

import click
import numpy as np

import kasr
from kasr.recognition.evaluation import evaluate
from kasr.recognition.options import MODES
from kasr.recognition.recognizer import Recognizer
from kasr.text import error_rates
from kasr.training.manifest import Utterance, read_manifest
from tools.u2_conformer.tune import word_outcomes


def remember_encodings(recognizer: Recognizer) -> None:
    network, known = recognizer.runtime.network, {}
    encode = network.encode

    def remembering(samples: np.ndarray, lengths: np.ndarray) -> object:
        if (key := hashlib.sha1(samples).digest()) not in known:
            known[key] = encode(samples, lengths)
        return known[key]

    network.encode = remembering


def report_confidence(recognizer: Recognizer, rows: list[Utterance]) -> None:
    results = recognizer.transcribe([row.read() for row in rows], sample_rate=16000)
    references = [recognizer.tokenizer.normalize(row.text) for row in rows]
    sure, right = word_outcomes(references, [result.segments for result in results]).T
    bins = np.minimum(sure * 10, 9).astype(int)
    gap = np.abs(np.bincount(bins, sure) - np.bincount(bins, right)).sum() / len(sure)
    print(f"  calibration error {gap:.1%}; below 0.5, {right[sure < 0.5].mean():.0%} are right")


def report_hotwords(
    recognizer: Recognizer, rows: list[Utterance], common: set[str], **options: object
) -> None:
    """The hotwords are all the words of the references that `common` lacks, in one list."""
    references = [recognizer.tokenizer.normalize(row.text).split() for row in rows]
    rare = {word for words in references for word in words} - common

    wanted = [Counter(word for word in words if word in rare) for words in references]
    for hotwords in (None, sorted(rare)):
        texts = evaluate(recognizer, rows, hotwords=hotwords, **options).hypotheses
        heard = [Counter(text.split()) for text in texts]
        found = sum(map(Counter.total, map(Counter.__and__, wanted, heard)))
        said = [" ".join(words) for words in references]
        plain = [(said[i], texts[i]) for i, own in enumerate(wanted) if not own]
        print(
            f"  {len(hotwords or ())} hotwords: recall {found}/{sum(map(Counter.total, wanted))}, "
            f"WER {error_rates(said, texts).words.rate:.2f}, "
            f"in clips without any {error_rates(*zip(*plain, strict=True)).words.rate:.2f}",
            flush=True,
        )


def words_in(path: Path) -> set[str]:
    return set(re.findall("[a-z']+", path.read_text("utf-8").lower()))


@click.command(help=__doc__)
@click.argument("manifests", nargs=-1, required=True)
@click.option("--preset", default="u2_conformer")
@click.option("--common-words", type=Path, help="Words that are not in this text are hotwords.")
def main(manifests: tuple[str, ...], preset: str, common_words: Path | None) -> None:
    for manifest in manifests:
        recognizer, rows = kasr.from_preset(preset, "int8"), read_manifest(manifest)
        remember_encodings(recognizer)
        print(manifest)
        for mode in MODES:
            print(f"  {mode}: WER {evaluate(recognizer, rows, mode=mode).wer:.2f}", flush=True)
        report_confidence(recognizer, rows)
        if common_words:
            report_hotwords(recognizer, rows, words_in(common_words))


if __name__ == "__main__":
    main()
