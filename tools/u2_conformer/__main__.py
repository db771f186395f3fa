"""Makes the `u2_conformer` preset. A stage that has finished is not run again.

python -m tools.u2_conformer WORK --books MANIFEST... --everyday MANIFEST --noise MANIFEST
    --sentences SENTENCES.tsv.xz --novels FOLDER --held-out MANIFEST...
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import keras
from safetensors.numpy import load_file, save_file

from kasr import files
from kasr.hub import weights
from kasr.hub.preset import foreign_weights
from kasr.hub.writing import write_preset
from kasr.models import U2, variables
from tools.u2_conformer import architecture, decoder, language, microphones, streaming, teacher


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.option("--books", type=Path, multiple=True, required=True, help="Read speech.")
@click.option("--everyday", type=Path, required=True, help="Speech from ordinary microphones.")
@click.option("--noise", type=Path, required=True, help="Recordings without speech.")
@click.option("--sentences", type=Path, required=True, help="Lines of a source, a tab and text.")
@click.option("--novels", type=Path, required=True, help="A folder of UTF-8 books.")
@click.option("--held-out", type=Path, multiple=True, help="Keeps its text out of the n-grams.")
@click.option("--minutes", default=40.0, help="Of each manifest, for the teacher.")
@click.option("--epochs", default=1, help="Of each of the encoder's three stages.")
@click.option("--decoder-epochs", default=6, help="Of 500 steps.")
@click.option("--output", type=Path, default="presets/u2_conformer")
def main(
    work,
    books,
    everyday,
    noise,
    sentences,
    novels,
    held_out,
    minutes,
    epochs,
    decoder_epochs,
    output,
):
    def stage(
        name: str, train: Callable[[U2, Path], None], dtype: str = "mixed_bfloat16"
    ) -> weights.Weights:
        if not (path := work / f"{name}.safetensors").exists():
            keras.utils.set_random_seed(0)
            train(model := architecture.converted_base(dtype), work / name)
            with files.replacing(path) as scratch:
                save_file(variables.export(model, merge_lora=False), scratch)
        return load_file(path)

    def further(start: weights.Weights, make: Callable, rate: float, model: U2, to: Path) -> None:
        microphones.train(model, start, make(), epochs, rate, to)

    base, lessons, manifests = architecture.converted_base(), work / "teacher", [*books, everyday]
    if not (lessons / "complete").exists():
        teacher.record(base, manifests, minutes, lessons)
        (lessons / "complete").touch()
    *read, spoken = [teacher.clips(base, path, lessons, i) for i, path in enumerate(manifests)]
    read = {path: row for rows in read for path, row in rows.items() if path.exists()}
    clips = sorted(lessons.glob("*.npz"))

    room = microphones.Classroom(base, read, spoken, noise)
    encoder = stage("streaming", lambda m, to: streaming.train(m, clips, epochs, to))
    for name, make, rate in (
        ("microphones", room.whole_clips, 4e-4),
        ("edges", room.cropped_clips, 2.5e-4),
    ):
        encoder = stage(name, partial(further, encoder, make, rate))
    speller = stage(
        "decoder",
        lambda model, folder: decoder.train(model, clips, sentences, decoder_epochs, folder),
        "float32",
    )

    tensors = encoder | {k: v for k, v in speller.items() if k.startswith(("decoder", "bridge"))}
    delta = weights.changed(foreign_weights(architecture.BASE), tensors)
    described = json.loads(Path(__file__).with_name("described.json").read_text("utf-8"))
    config = base.preset_config() | described | {"base": architecture.BASE}
    novels = sorted(novels.glob("*.txt"))
    texts = language.sentences(base.tokenizer, sentences, novels, [everyday], held_out)
    (work / "sentences.txt").write_text("\n".join(texts), "utf-8")
    lm = language.ngrams(texts)
    write_preset(output, config, base.tokenizer, weights.compress(delta), lm)


main()
