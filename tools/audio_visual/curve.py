"""Word error rates against SNR for sound, lips and both, and what the language model adds.

Each figure is what `kasr evaluate MANIFEST --preset P --babble SPEECH --snr S` gives. The audio
model is the listening half of `av_late_fusion`, given the sound alone.
"""

from dataclasses import replace
from pathlib import Path

import click
from matplotlib.figure import Figure

import kasr
from kasr.media.ticks import SOUND_RATE
from kasr.recognition import pipeline
from kasr.recognition.decoding import Decoding
from kasr.recognition.evaluation import noisy
from kasr.recognition.options import Options
from kasr.text import error_rates
from kasr.training.augment_noise import Babble
from kasr.training.manifest import read_manifest

SYSTEMS = {
    "Audio": "av_late_fusion",
    "Video": "lipreading",
    "Early fusion": "av_early_fusion",
    "Late fusion": "av_late_fusion",
}


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.option("--babble", type=Path, required=True, help="Speech of talkers not trained on.")
@click.option("--snr", "snrs", type=float, multiple=True, default=(-5, 5), help="In dB.")
@click.option("--plot", type=Path, default="wer_against_snr.png")
def main(manifest, babble, snrs, plot):
    videos, noise, levels = read_manifest(manifest), Babble(babble), [*sorted(snrs), None]
    sounds = [
        replace(row, audio=row.read(), sample_rate=SOUND_RATE, start=None, end=None, channel=None)
        for row in videos
    ]
    labels = ["Quiet" if snr is None else f"{snr:g} dB" for snr in levels]
    hard = min(snrs, key=lambda snr: abs(snr + 5))
    heads = ["WER, %", *labels, f"{hard:g} dB, no LM", "Quiet, no LM"]
    click.echo(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Signal to babble", ylabel="Word error rate, %")

    for name, preset in SYSTEMS.items():
        recognizer, rows = kasr.from_preset(preset, "int8"), sounds if name == "Audio" else videos
        measured = {}
        for snr in reversed(levels):
            if name == "Video" and snr is not None:  # Noise cannot reach it.
                measured[snr] = measured[None]
            else:
                measured[snr] = word_errors(recognizer, rows, noise, snr, snr in (hard, None))
        rates = [measured[snr][0] for snr in levels] + [measured[hard][1], measured[None][1]]
        click.echo(f"| {name} | {' | '.join(f'{rate:.2f}' for rate in rates)} |")
        axes.plot(labels, rates[: len(labels)], marker="o", label=name)
    axes.set_ylim(0)
    axes.grid(color="0.92")
    axes.legend(frameon=False)
    figure.savefig(plot, dpi=110)


def word_errors(recognizer, rows, noise, snr: float | None, also_without_lm: bool) -> list[float]:
    """With the language model, and then perhaps without it, from one encoding of each row."""
    runtime, tokenizer, reader = recognizer.runtime, recognizer.tokenizer, recognizer.reader
    options = Options.of(recognizer.decoding)
    models = [recognizer.lm, None] if also_without_lm else [recognizer.lm]
    decodings = [Decoding(runtime, tokenizer, options, lm) for lm in models]
    texts = []
    for seed, row in enumerate(rows):
        blocks = row.blocks(reader) if snr is None else noisy(row, reader, noise, snr, seed)
        *heard, end = pipeline.speech(decodings[0], [blocks], None, int)
        if end.error:
            raise click.ClickException(f"{row.origin}: {end.error}")
        found = ([decoding.decode([frames])[0] for frames in heard] for decoding in decodings)
        texts.append([" ".join(each.text for each in segments if each) for segments in found])
    said = [tokenizer.for_scoring(row.text) for row in rows]
    return [error_rates(said, written).words.rate for written in zip(*texts, strict=True)]


if __name__ == "__main__":
    main()
