"""Fine-tune a preset with LoRA and plain `model.fit`. Run it again to resume.

python examples/fine_tune.py train.csv dev.csv my_model
"""

import argparse
from pathlib import Path

import kasr  # isort: skip  (First, so that Keras starts on a backend that is installed.)
import keras

from kasr.training import Checkpoint, ValidationWER, warmup_cosine

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("dev")
parser.add_argument("output", type=Path)
parser.add_argument("--preset", default="u2_conformer")
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

model = kasr.from_preset(args.preset)
model.enable_lora(16)
train = model.dataset(args.train, batch_seconds=12)
dev = model.dataset(args.dev, batch_seconds=12)

rate = warmup_cosine(5e-4, args.epochs * len(train))
model.compile(optimizer=keras.optimizers.AdamW(rate, beta_2=0.98, global_clipnorm=1.0))
callbacks = [Checkpoint(args.output / "checkpoints", train), ValidationWER(dev)]
model.fit(train, validation_data=dev, epochs=args.epochs, callbacks=callbacks)

model.save_to_preset(args.output)
print(model.transcribe(dev.utterances[0].read(), sample_rate=16000).text)
