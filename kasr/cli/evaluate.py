"""`kasr evaluate`."""

import dataclasses
import json
import sys
from typing import Any

import click

from kasr.cli import common


@click.command()
@click.argument("manifest")
@common.decoding_options
@click.option("--chunk-ms", type=int, help="Hear the audio in chunks, as a stream would.")
@click.option("--snr", "snr_db", type=float, help="Add noise at this many dB under the speech.")
@click.option("--noise", help="For --snr, a manifest or folder of noise. [default: synthetic]")
@click.option("--babble", help="For --snr, a manifest or folder of speech to mix as eight talkers.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def evaluate(
    manifest: str,
    preset: str,
    runtime: str | None,
    noise: str | None,
    babble: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure error rates and speed on transcribed recordings.

    MANIFEST is JSON Lines, CSV or TSV with `audio` and `text`, or a LibriSpeech or Kaldi folder.

    A row that cannot be read is named, its words count as deleted, and the exit status is 1.
    """
    from kasr.recognition import evaluation
    from kasr.training.manifest import read_manifest

    utterances = read_manifest(manifest)
    if noise or babble:
        from kasr.training.augment_noise import Babble, NoiseRecordings

        if options["snr_db"] is None or (noise and babble):
            raise click.UsageError("Give --snr and one of --noise and --babble.")
        options["noise"] = Babble(babble) if babble else NoiseRecordings(noise or "")
    recognizer = common.open_recognizer(preset, runtime)
    result = evaluation.evaluate(recognizer, utterances, progress=None, **options)
    counts = {"words": result.words, "characters": result.characters}
    if as_json:
        names = ("wer", "cer", "audio_seconds", "decode_seconds", "rtfx")
        report = {name: round(getattr(result, name), 3) for name in names}
        report |= {name: dataclasses.asdict(errors) for name, errors in counts.items()}
        click.echo(json.dumps(report | {"clips": len(utterances), "unread": len(result.problems)}))
    else:
        for label, (unit, errors) in zip(("WER", "CER"), counts.items(), strict=True):
            click.echo(
                f"{label} {errors.rate:.2f}%: {errors.substitutions} substitutions, "
                f"{errors.insertions} insertions, {errors.deletions} deletions "
                f"in {errors.length} {unit}"
            )
        click.echo(
            f"{result.audio_seconds:.1f} s of audio in {result.decode_seconds:.1f} s: "
            f"{result.rtfx:.1f} times real time"
        )
    for warning in result.warnings:
        click.echo(warning, err=True)
    for problem in result.problems:
        click.echo(f"Error: {problem}", err=True)
    if result.problems:
        sys.exit(1)
