"""Makes the `lipreading`, `av_early_fusion` and `av_late_fusion` presets.

GRID is a folder with train.jsonl and dev.jsonl. A stage that has finished is not run again.
"""

import json
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path

import click
import keras
import numpy as np
from safetensors.numpy import load_file, save_file

from kasr import files
from kasr.hub import weights
from kasr.hub.weights import Weights
from kasr.hub.writing import write_preset
from kasr.media.ticks import STREAMS
from kasr.models import variables
from kasr.models.audio_visual import AudioVisual
from kasr.models.lm import RecurrentLM
from kasr.text import Tokenizer, train_tokenizer
from kasr.text.recurrent import RecurrentModel
from kasr.training.schedule import warmup_cosine
from tools.audio_visual import back_end, corpus, ears, features, lips
from tools.audio_visual.rows import Rows

# Each preset's kind of fusion, and the back ends that it is made of.
PRESETS = {
    "lipreading": ("video", ["video"]),
    "av_late_fusion": ("late", ["audio", "video"]),
    "av_early_fusion": ("early", ["early"]),
}


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.argument("grid", type=Path)
@click.option("--babble", type=Path, required=True, help="A manifest of speech.")
@click.option("--lip-epochs", default=12, help="Of 500 steps, for the lip front end.")
@click.option("--ear-steps", default=6000, help="For the sound's front end.")
@click.option("--video-epochs", default=4, help="Of 250 steps, for the video model.")
@click.option("--epochs", default=2, help="Then for the audio model, and for early fusion.")
@click.option("--preset", "names", type=click.Choice(PRESETS), multiple=True, default=PRESETS)
@click.option("--output", type=Path, default="presets")
def main(work, grid, babble, lip_epochs, ear_steps, video_epochs, epochs, names, output):
    def stage(name: str, make: Callable[[], Weights]) -> Weights:
        if not (path := work / f"{name}.safetensors").exists():
            random.seed(0)  # Keras draws its seeds from here.
            with files.replacing(path) as scratch:
                save_file(make(), scratch)
        return load_file(path)

    def sound() -> np.ndarray:
        return stage("audio_features", lambda: {"audio": features.of_sound(train, babble)})["audio"]

    @cache
    def cached(stream: str) -> np.ndarray:
        if stream == "audio":
            return ears.listen(sound(), hearing)
        return stage("video_features", lambda: {stream: features.of_lips(train, pupil)})[stream]

    def back(kind: str) -> Weights:
        def make() -> Weights:
            streams = {name: cached(name) for name in (STREAMS if kind == "early" else [kind])}
            rows = Rows(train, streams, tokenizer, mislead=0.3 if kind == "early" else 0.0)
            if kind == "video":
                return back_end.train(kind, rows, video_epochs, work, None)
            return back_end.train(kind, rows, epochs, work, back("video"))

        return stage(kind, make)

    work.mkdir(parents=True, exist_ok=True)
    train, dev = corpus.load(grid, work)
    texts = [sentence.text for sentence in train]
    tokenizer = train_tokenizer("grapheme", texts)
    pupil = stage("lips", lambda: lips.train(train, dev, lip_epochs, work))
    hearing = stage("ears", lambda: ears.train(train, sound(), ear_steps))
    lm = RecurrentModel(tokenizer, stage("lm", lambda: language_model(texts, tokenizer)))
    described = json.loads(Path(__file__).with_name("described.json").read_text("utf-8"))
    for name in names:
        (fusion, kinds), shared, own = PRESETS[name], described["all"], described[name]
        tensors = {f"frontend/{k}": v for k, v in pupil.items() if k.startswith("lips/")}
        tensors |= {f"frontend/{k}": v for k, v in hearing.items() if fusion != "video"}
        for kind in kinds:
            tensors |= back(kind)
        settings = back_end.SETTINGS | own.get("model", {})
        cards = {key: shared[key] | own[key] for key in ("decoding", "about")}
        model = AudioVisual(tokenizer, fusion, **settings, **cards)
        variables.assign(model, tensors, name)
        halved = {k: v.astype(np.float16) for k, v in tensors.items() if v.ndim == 4}
        stored = weights.compress(tensors) | halved
        write_preset(output / name, model.preset_config(), tokenizer, stored, lm)


def language_model(texts: list[str], tokenizer: Tokenizer, epochs: int = 20) -> Weights:
    """Some rows are two sentences, as a segment is if the talker does not pause."""
    lm = RecurrentLM(tokenizer, width=64, embedding_width=16)
    pairs = [" ".join(random.sample(texts, 2)) for _ in texts[::10]]
    dataset = lm.dataset(texts + pairs, batch_tokens=1024, max_buckets=2)
    lm.compile(optimizer=keras.optimizers.AdamW(warmup_cosine(2e-2, epochs * len(dataset))))
    lm.fit(dataset, epochs=epochs, verbose=2)
    return variables.export(lm)


if __name__ == "__main__":
    main()
