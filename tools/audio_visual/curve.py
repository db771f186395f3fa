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
from kasr.recognition.evaluation import evaluate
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
@click.option("--snr", "snrs", type=float, multiple=True, default=(-10, -5, 0, 10), help="In dB.")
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
        wanted = [(snr, None) for snr in levels] + [(hard, 0), (None, 0)]
        if name == "Video":  # Noise cannot reach it.
            wanted = [(None, lm_weight) for _, lm_weight in wanted]
        measured = {
            (snr, weight): evaluate(recognizer, rows, snr_db=snr, noise=noise, lm_weight=weight).wer
            for snr, weight in set(wanted)
        }
        rates = [measured[setting] for setting in wanted]
        click.echo(f"| {name} | {' | '.join(f'{rate:.2f}' for rate in rates)} |")
        axes.plot(labels, rates[: len(labels)], marker="o", label=name)
    axes.set_ylim(0)
    axes.grid(color="0.92")
    axes.legend(frameon=False)
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main()
