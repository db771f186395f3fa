"""Prints the families' table, and draws how each aligns.

python -m tools.zoo.compare SPEECH_MANIFEST DIGITS_MANIFEST [--picture docs/alignments.png]
"""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

import kasr
from kasr.hub import catalogue
from kasr.media import read_audio
from kasr.recognition.evaluation import evaluate
from kasr.recognition.recognizer import Recognizer
from kasr.training.manifest import Utterance, read_manifest
from tools.heard import Heard
from tools.zoo import pictures

_HEADS = ("ctc_conformer", "rnnt_conformer", "rna_conformer", "neural_transducer", "mocha", "las")
_HMMS = ("hmm_hybrid_digits", "hmm_tandem_digits")
_COLUMNS = ({"mode": "greedy"}, {})
_EXAMPLES = Path(__file__).parents[2] / "examples" / "audio"
_RATE, _BLOCK = 16_000, 320


def delay_ms(recognizer: Recognizer, rows: Sequence[Utterance]) -> float:
    """The median audio, after a word's end, that a stream at 640 ms needs to show the word."""
    delays = []
    for row in rows:
        stream, samples = recognizer.stream(640), np.pad(row.read(), (0, _RATE))
        blocks = np.split(samples, range(_BLOCK, len(samples), _BLOCK))
        shown = [stream.feed(block).text.split() for block in blocks]
        for i, word in enumerate(stream.finish().words):
            when = [n for n, words in enumerate(shown, 1) if words[i : i + 1] == [word.word]]
            delays.append(min(when, default=len(shown)) * _BLOCK / _RATE - word.end)
    return 1000 * float(np.median(delays))


@click.command(help=__doc__)
@click.argument("speech")
@click.argument("digits")
@click.option("--picture", type=Path, default="docs/alignments.png")
def main(speech: str, digits: str, picture: Path) -> None:
    print("| Preset | Greedy | × CTC's | Default | × CTC's greedy | Delay | Size |")
    print("|---|" + "--:|" * 6)
    examples, panels, least = read_manifest(_EXAMPLES / "clips.jsonl"), {}, None
    for name in (*_HEADS, *_HMMS):
        if name in _HEADS:
            heard = Heard.of(name, speech)
            rates = [heard.wer(heard.texts(**options)) for options in _COLUMNS]
            least, recognizer = least or rates[0], heard.recognizer
            cells = [f"{value:.2f}" for rate in rates for value in (rate, rate / least)]
            cells.append("" if name == "las" else f"{delay_ms(recognizer, examples):.0f} ms")
            samples = read_audio(_EXAMPLES / "young_man.flac", end=1.25)
        else:
            recognizer, rows = kasr.from_preset(name, "int8"), read_manifest(digits)
            cells = ["", "", f"{evaluate(recognizer, rows).wer:.2f}", "", ""]
            samples = rows[-1].read()
        size = (catalogue.folders()[name] / catalogue.WEIGHTS).stat().st_size / 1e6
        print(f"| `{name}` | {' | '.join(cells)} | {size:.1f} MB |", flush=True)
        panels[name] = pictures.alignment(recognizer, samples), len(samples) / _RATE
    pictures.draw(panels, picture)


if __name__ == "__main__":
    main()
