"""Listen, Attend and Spell from filterbanks alone, as in the paper, on strings of digits.

python examples/las_digits.py fsdd/train.jsonl fsdd/test.jsonl my_model

The manifests hold one spoken digit a row, as the Free Spoken Digit Dataset does.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import kasr  # isort: skip  (First, so that Keras starts on a backend that is installed.)
import keras
import numpy as np

from kasr.recognition.evaluation import evaluate
from kasr.text import train_tokenizer
from kasr.training import Augmentation, Checkpoint, Utterance, read_manifest, warmup_cosine

RATE = 8000


def strings(rows: Sequence[Utterance], longest: int, passes: int = 1) -> Iterator[Utterance]:
    """Each clip `passes` times, in strings of up to `longest`. Levels and pauses are random."""
    clips, rng = [row.read(RATE) for row in rows], np.random.default_rng(0)

    def pause() -> np.ndarray:
        return np.zeros(max(int(rng.uniform(-0.2, 0.35) * RATE), 0), np.float32)

    order = np.concatenate([rng.permutation(len(rows)) for _ in range(passes)])
    ends = np.cumsum(rng.integers(1, longest + 1, len(order)))
    for picks in np.split(order, ends[ends < len(order)]):
        parts = [pause()]
        for pick in picks:
            parts += [clips[pick] * float(rng.uniform(0.2, 0.8) / abs(clips[pick]).max()), pause()]
        text = " ".join(rows[pick].text for pick in picks)
        yield Utterance(np.concatenate(parts), text, sample_rate=RATE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("output", type=Path)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--passes", type=int, default=6, help="Over the clips, in an epoch.")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    rows = read_manifest(args.train)
    model = kasr.models.LAS(
        train_tokenizer("grapheme", [row.text for row in rows]),
        frontend={"type": "features", "kind": "filterbank", "sample_rate": RATE},
        encoder=None,
        listener={"width": args.width, "depth": 3, "halvings": 3},
        speller={"width": 2 * args.width},
    )
    augment = Augmentation(reverb_probability=0, telephone_probability=0)
    train = model.dataset(strings(rows, 4, args.passes), augment=augment, max_buckets=2)

    rate = warmup_cosine(4e-3, args.epochs * len(train))
    model.compile(optimizer=keras.optimizers.AdamW(rate, beta_2=0.98, global_clipnorm=1.0))
    model.fit(train, epochs=args.epochs, callbacks=[Checkpoint(args.output / "checkpoints", train)])
    model.save_to_preset(args.output)

    result = evaluate(model.recognizer, list(strings(read_manifest(args.test), 4, passes=3)))
    print(f"WER on strings of the test clips: {result.wer:.2f}%")
