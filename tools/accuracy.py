"""The WER of every mode at every chunk size, and how well confidences and hotwords work.

python -m tools.accuracy table MANIFEST... [--chunk-ms N]... [--every N] [--column NAME]...
python -m tools.accuracy words MANIFEST...
"""

from collections import Counter

import click
import numpy as np

import kasr
from kasr.cli.common import preset_option
from kasr.text import error_rates
from tools.heard import Heard

_COLUMNS = {
    "greedy": {"mode": "greedy"},
    "beam, no LM": {"mode": "beam", "lm_weight": 0},
    "rescore, no LM": {"mode": "rescore", "lm_weight": 0},
    **{mode: {"mode": mode} for mode in ("beam", "attention", "joint", "rescore")},
}

main = click.Group(help=__doc__)


@main.command()
@click.argument("manifests", nargs=-1, required=True)
@preset_option
@click.option(
    "--chunk-ms", "sizes", multiple=True, default=[0, 1280, 640, 320, 160], help="0: none."
)
@click.option("--every", default=1, help="Take every so-manyth clip.")
@click.option(
    "--column", "columns", multiple=True, default=list(_COLUMNS), type=click.Choice(_COLUMNS)
)
def table(manifests, preset, sizes, every, columns) -> None:
    """A cell has a figure for each manifest. The latency is a chunk and its look-ahead."""
    geometry = kasr.from_preset(preset, "int8").runtime.geometry
    print("| Chunks | Latency |", " | ".join(columns), "|\n|---|--:|" + "--:|" * len(columns))
    for chunk_ms in sizes:
        sets = [Heard.of(preset, manifest, chunk_ms or None, every) for manifest in manifests]
        frames = round(chunk_ms / 1000 / geometry.frame_seconds)
        samples = geometry.sample_count(frames + geometry.lookahead(frames))
        latency = f"{1000 * samples / geometry.sample_rate:.0f} ms"
        cells = [f"{chunk_ms} ms", latency] if chunk_ms else ["Full context", ""]
        for options in map(_COLUMNS.get, columns):
            cells.append(" / ".join(f"{own.wer(own.texts(**options)):.2f}" for own in sets))
        print("|", " | ".join(cells), "|", flush=True)


@main.command()
@click.argument("manifests", nargs=-1, required=True)
@preset_option
def words(manifests: tuple[str, ...], preset: str) -> None:
    """The hotwords are all the references' words that the language model lacks, in one list."""
    for manifest in manifests:
        heard = Heard.of(preset, manifest)
        sure, right = heard.word_outcomes().T
        bins = np.minimum(sure * 10, 9).astype(int)
        gap = np.abs(np.bincount(bins, sure) - np.bincount(bins, right)).sum() / len(sure)
        print(f"{manifest}\n  calibration error {gap:.1%}")
        report_hotwords(heard, hotwords=())
        report_hotwords(heard)


def report_hotwords(heard: Heard, **options: object) -> None:
    references = [text.split() for text in heard.references]
    rare = {word for said in references for word in said}.difference(heard.recognizer.lm.words)
    options = {"hotwords": sorted(rare)} | options
    texts = heard.texts(**options)
    wanted = [Counter(word for word in said if word in rare) for said in references]
    found = sum(
        (own & Counter(text.split())).total() for own, text in zip(wanted, texts, strict=True)
    )
    plain = [(heard.references[i], texts[i]) for i, own in enumerate(wanted) if not own]
    print(
        f"  {len(options['hotwords'])} hotwords: recall {found}/{sum(map(Counter.total, wanted))}, "
        f"WER {heard.wer(texts)}, "
        f"in clips without any {error_rates(*zip(*plain, strict=True)).words.rate:.2f}",
        flush=True,
    )


if __name__ == "__main__":
    main()
