"""Teach a preset another language: keep its encoder, and give it the transcripts' characters.

python examples/new_vocabulary.py train.csv dev.csv my_model
"""

import argparse
from pathlib import Path

import kasr  # isort: skip  (First, so that Keras starts on a backend that is installed.)
import keras

from kasr.text import train_tokenizer
from kasr.training import Checkpoint, ValidationWER, read_manifest, warmup_cosine

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("dev")
parser.add_argument("output", type=Path)
parser.add_argument("--preset", default="u2_conformer")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

rows = read_manifest(args.train)
tokenizer = train_tokenizer("grapheme", [row.text for row in rows])
model = kasr.from_preset(args.preset).with_tokenizer(tokenizer)
model.enable_lora(16)
train = model.dataset(rows, batch_seconds=12)

rate = warmup_cosine(1e-3, args.epochs * len(train))
model.compile(optimizer=keras.optimizers.AdamW(rate, beta_2=0.98, global_clipnorm=1.0))
# Given a manifest, characters that training never saw count as errors instead of as bad rows.
callbacks = [Checkpoint(args.output / "checkpoints", train), ValidationWER(args.dev)]
model.fit(train, epochs=args.epochs, callbacks=callbacks)

model.save_to_preset(args.output)
print(model.transcribe(rows[0].read(), sample_rate=16000).text)
