"""Train a small U2 model from random weights, and save the mean of its last epochs.

python examples/from_scratch.py train.csv dev.csv my_model
"""

import argparse
from pathlib import Path

import kasr  # isort: skip  (First, so that Keras starts on a backend that is installed.)
import keras

from kasr.text import train_tokenizer
from kasr.training import Checkpoint, ValidationWER, average_checkpoints, warmup_cosine

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("dev")
parser.add_argument("output", type=Path)
parser.add_argument("--width", type=int, default=144)
parser.add_argument("--depth", type=int, default=4)
parser.add_argument("--epochs", type=int, default=30)
args = parser.parse_args()

rows = kasr.training.read_manifest(args.train)
model = kasr.models.U2(
    train_tokenizer("grapheme", [row.text for row in rows]),
    frontend={"width": args.width},
    encoder={"depth": args.depth},
    decoder={"width": args.width, "depth": 1},
)
train = model.dataset(rows, augment=True)

rate = warmup_cosine(2e-3, args.epochs * len(train))
model.compile(optimizer=keras.optimizers.AdamW(rate, beta_2=0.98, global_clipnorm=1.0))
checkpoint = Checkpoint(args.output / "checkpoints", train, keep_epochs=3)
model.fit(train, epochs=args.epochs, callbacks=[checkpoint, ValidationWER(args.dev)])

average_checkpoints(model, checkpoint.epoch_files())
model.save_to_preset(args.output)
print(model.transcribe(rows[0].read(), sample_rate=16000).text)
