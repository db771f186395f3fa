"""Makes the `u2_conformer` preset. A stage that has finished is not run again.

python -m tools.u2_conformer WORK SENTENCES.tsv.xz MANIFEST...
"""

import json
from collections.abc import Callable
from pathlib import Path

import click
import keras
import numpy as np
from safetensors.numpy import load_file, save_file

from kasr import files
from kasr.hub import weights
from kasr.hub.preset import foreign_weights, write_preset
from kasr.models import U2, variables
from tools.u2_conformer import architecture, decoder, streaming, teacher


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("sentences", type=Path)
@click.argument("manifests", type=Path, nargs=-1, required=True)
@click.option("--minutes", default=40.0, help="Of speech from each manifest.")
@click.option("--streaming-epochs", default=1)
@click.option("--decoder-epochs", default=6, help="Of 500 steps.")
@click.option("--output", type=Path, default="presets/u2_conformer")
def main(work, sentences, manifests, minutes, streaming_epochs, decoder_epochs, output):
    def stage(name: str, train: Callable[[U2], None], dtype: str) -> weights.Weights:
        if not (path := work / f"{name}.safetensors").exists():
            keras.utils.set_random_seed(0)
            train(model := architecture.converted_base(dtype))
            with files.replacing(path) as scratch:
                save_file(variables.export(model, merge_lora=False), scratch)
        return load_file(path)

    if not (recorded := work / "teacher" / "complete").exists():
        teacher.record(architecture.converted_base(), manifests, minutes, recorded.parent)
        recorded.touch()
    clips = sorted(recorded.parent.glob("*.npz"))
    streamer = stage(
        "streaming",
        lambda model: streaming.train(model, clips, streaming_epochs, work / "streaming"),
        "mixed_bfloat16",
    )
    speller = stage(
        "decoder",
        lambda model: decoder.train(model, clips, sentences, decoder_epochs, work / "decoder"),
        "float32",
    )

    tensors = streamer | {k: v for k, v in speller.items() if k.startswith(("decoder", "bridge"))}
    base = foreign_weights(architecture.BASE)
    delta = {k: v for k, v in tensors.items() if k not in base or not np.array_equal(v, base[k])}
    model = architecture.converted_base()
    described = json.loads(Path(__file__).with_name("described.json").read_text("utf-8"))
    config = model.preset_config() | described | {"base": architecture.BASE}
    write_preset(output, config, model.tokenizer, weights.compress(delta))


main()
