"""Makes `hmm_hybrid_digits` and `hmm_tandem_digits`. Run again, it resumes its training.

python -m tools.hmm_digits WORK --train MANIFEST --test MANIFEST --noise MANIFEST
"""

import json
from pathlib import Path

import click
import keras

import kasr
from examples.las_digits import RATE, strings
from kasr.hub import weights
from kasr.hub.writing import write_preset
from kasr.models import variables
from kasr.models.hmm import HybridHMM, TandemHMM
from kasr.recognition.evaluation import evaluate
from kasr.text import train_tokenizer
from kasr.training import Augmentation, Checkpoint, Utterance, read_manifest, warmup_cosine
from tools.hmm_digits import data, tune

SETTINGS = {"lexicon": data.LEXICON, "frontend": {"sample_rate": RATE}}


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.option("--train", type=Path, required=True, help="One spoken digit a row.")
@click.option("--test", type=Path, required=True, help="Likewise. Only the cards' figures use it.")
@click.option("--noise", type=Path, required=True, help="Recordings without speech.")
@click.option("--epochs", default=3, help="Each hears a clip three times.")
@click.option("--output", type=Path, default="presets", help="Gets a folder for each preset.")
def main(work, train, test, noise, epochs, output):
    (clips, held_clips), (sounds, held_sounds) = data.digits(train), data.noises(noise)
    if not ((trained := work / "tandem") / "config.json").exists():
        fit(data.lessons(clips, sounds), epochs, trained)
    described = json.loads(Path(__file__).with_name("described.json").read_text("utf-8"))

    # A tandem's network trains as a hybrid's does, so one run serves both.
    tensors = variables.export(tandem := kasr.from_preset(trained))
    hybrid = HybridHMM(tandem.tokenizer, **SETTINGS)
    for name, model in (("hmm_hybrid_digits", hybrid), ("hmm_tandem_digits", tandem)):
        stored = weights.compress({key: tensors[key] for key in variables.named(model)})
        # Options are chosen, and figures measured, with the weights as they are stored.
        write_preset(work / name, model.preset_config(), model.tokenizer, stored)
        model = kasr.from_preset(work / name)
        model.decoding = tune.decoding(model, held_clips, held_sounds)
        model.about = described["both"] | described[name] | {"results": results(model, test)}
        write_preset(output / name, model.preset_config(), model.tokenizer, stored)

        heard = model.transcribe([row.audio for row in held_sounds], sample_rate=RATE)
        print(name, model.decoding, *model.about["results"], sep="\n")
        print(f"{sum(bool(each.words) for each in heard)} of {len(heard)} noises give words")


def fit(rows: list[Utterance], epochs: int, folder: Path) -> None:
    keras.utils.set_random_seed(0)
    model = TandemHMM(train_tokenizer("word", list(data.LEXICON)), **SETTINGS)
    augment = Augmentation(noise_probability=0.5, telephone_probability=0, gain_probability=0)
    batches = model.dataset(
        rows, augment=augment, allow_empty_text=True, batch_seconds=16, max_buckets=4
    )
    rate = warmup_cosine(3e-3, epochs * len(batches))
    model.compile(optimizer=keras.optimizers.AdamW(rate, global_clipnorm=1.0))
    model.fit(batches, epochs=epochs, callbacks=[Checkpoint(folder / "checkpoints", batches)])
    model.save_to_preset(folder)


def results(model: HybridHMM, test: Path) -> list[dict[str, object]]:
    clips = read_manifest(test)
    connected = list(strings(clips, 7))
    settings = {
        "single digits": clips,
        "joined into strings of up to 7": connected,
        "those strings in noise at 10 dB": data.in_noise(connected, 10),
    }
    return [
        {
            "dataset": f"FSDD test, {len(clips)} clips",
            "setting": setting,
            "metric": "wer",
            "value": round(evaluate(model.recognizer, rows).wer, 2),
        }
        for setting, rows in settings.items()
    ]


if __name__ == "__main__":
    main()
