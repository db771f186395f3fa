"""Makes the presets that stand on `u2_conformer`, and `rnn_lm_en`. An interrupted run resumes.

python -m tools.zoo heads WORK --speech MANIFEST MINUTES... [--only PRESET]...
python -m tools.zoo lm WORK SENTENCES.txt
"""

import json
import random
from pathlib import Path
from typing import Any

import click

import kasr
from kasr.hub import weights
from kasr.hub.preset import Preset
from kasr.hub.writing import write_preset
from kasr.models import variables
from kasr.models.saving import PresetModel, precision
from tools.zoo import encodings, language
from tools.zoo import heads as plans

BASE = "u2_conformer"
_HELD_OUT = 8  # One clip in so many, for choosing decoding options.

main = click.Group(help=__doc__)
output_option = click.option("--output", type=Path, default="presets")


def write(name: str, model: PresetModel, output: Path, **config: Any) -> None:
    """With the card and the decoding options of `described.json`."""
    described = json.loads(Path(__file__).with_name("described.json").read_text("utf-8"))
    config = model.preset_config() | config
    for key in ("decoding", "about"):
        for part in ("heads", name) if "base" in config else (name,):
            config[key] |= described[part].get(key, {})
    own = {
        k: v for k, v in variables.export(model).items() if weights.part(k) not in weights.ENCODER
    }
    write_preset(output / name, config, model.tokenizer, weights.compress(own))


def write_head(name: str, model: PresetModel, output: Path) -> None:
    base = {
        "preset": BASE,
        "fingerprint": Preset.open(BASE).fingerprint(),
        "parts": weights.ENCODER,
    }
    write(name, model, output, base=base, language_model="base")


@main.command()
@click.argument("work", type=Path)
@click.option("--speech", type=(Path, float), multiple=True, required=True)
@click.option(
    "--only", "names", type=click.Choice(plans.PLANS), multiple=True, default=list(plans.PLANS)
)
@output_option
def heads(work: Path, speech: list[tuple[Path, float]], names: list[str], output: Path) -> None:
    paths = [
        path
        for own, minutes in speech
        for path in encodings.record(BASE, own, minutes, work / own.stem)
    ]
    base = kasr.from_preset(BASE)
    taught = [path for path in paths if int(path.stem) % _HELD_OUT]
    clips = encodings.aligned(taught, base.tokenizer.tokens.index(" "))
    for name in names:
        random.seed(0)
        plan = plans.PLANS[name]
        model = plan.family.on(base, **plan.settings)
        if plan.epochs:
            plans.train(model, plan, clips, work / name)
        write_head(name, model, output)


@main.command()
@click.argument("work", type=Path)
@click.argument("sentences", type=Path)
@click.option("--characters", default=20_000_000, help="How much of the text to learn from.")
@output_option
def lm(work: Path, sentences: Path, characters: int, output: Path) -> None:
    random.seed(0)
    texts = language.sample(sentences.read_text("utf-8").splitlines(), characters)
    with precision("mixed_bfloat16"):
        model = language.train(Preset.open(BASE).tokenizer(), texts, 1, work / "rnn_lm_en")
    write("rnn_lm_en", model, output)


if __name__ == "__main__":
    main()
