"""`kasr train`."""

import contextlib
import random
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kasr.cli import common
from kasr.errors import InputError
from kasr.hub.catalogue import CONFIG, TOKENIZER, WEIGHTS

if TYPE_CHECKING:
    from kasr.hub.preset import Preset

_CHECKPOINTS = "checkpoints"
_FLAGS = {
    "on_error='skip'": "--skip-bad-rows",
    "max_seconds=": "--max-seconds ",
    "allow_empty_text=True": "--allow-empty-text",
}
_SOURCE = click.Path(exists=True, path_type=Path)
_POSITIVE, _COUNT = click.FloatRange(0, min_open=True), click.IntRange(1)


@click.command()
@click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True, type=_SOURCE)
@click.option(
    "--output", required=True, type=click.Path(path_type=Path), help="The new preset's folder."
)
@common.preset_option
@click.option("--dev", type=_SOURCE, help="A manifest to score before and after each epoch.")
@click.option("--epochs", type=_COUNT, default=2, help="Passes over the recordings.")
@click.option(
    "--learning-rate", type=_POSITIVE, help="The peak rate. [default: 5e-4; 5e-5 without LoRA]"
)
@click.option(
    "--lora-rank", type=click.IntRange(0), default=16, help="0 trains the encoder without LoRA."
)
@click.option(
    "--tokenizer",
    type=click.Choice(["grapheme", "subword", "word", "byte", "phoneme"]),
    help="Make a new vocabulary from the transcripts. [default: keep the preset's]",
)
@click.option("--vocabulary-size", type=_COUNT, help="The most tokens of a new vocabulary.")
@click.option(
    "--normalizer",
    type=click.Choice(["basic", "english", "none"]),
    help="How a new vocabulary writes text. [default: basic]",
)
@click.option("--lexicon", type=_SOURCE, help="Pronunciations, for --tokenizer phoneme.")
@click.option("--blocks", type=_COUNT, help="Encoder blocks to keep under a new vocabulary.")
@click.option("--language", help="For Whisper, a code such as fr. [default: detected]")
@click.option("--chunk-ms", type=_COUNT, help="Train for this one chunk size, not for all.")
@click.option("--mixed-precision", is_flag=True, help="Compute in bfloat16.")
@click.option("--batch-seconds", type=_POSITIVE, default=12.0, help="Audio in a batch.")
@click.option("--accumulate", type=_COUNT, default=1, help="Batches in one update.")
@click.option("--max-seconds", type=_POSITIVE, default=30.0, help="Longer rows are bad rows.")
@click.option(
    "--augment",
    is_flag=True,
    help="Vary speed, noise, room, channel and gain; in a video also the camera, and drop streams.",
)
@click.option("--babble", type=_SOURCE, help="Speech to mix in as a crowd. Implies --augment.")
@click.option("--average", type=_COUNT, default=1, help="Save the mean of this many last epochs.")
@click.option("--skip-bad-rows", is_flag=True, help="Name bad rows and go on without them.")
@click.option(
    "--allow-empty-text", is_flag=True, help="Take rows without words as clips without speech."
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The random seed.")
@click.option("--overwrite", is_flag=True, help="Replace a preset that is already in --output.")
def train(preset: str, output: Path, overwrite: bool, **options: Any) -> None:
    """Fine-tune a preset on your own recordings.

    A manifest is JSON Lines, CSV or TSV with `audio` and `text`, or a LibriSpeech or Kaldi folder.

    The new preset's folder is printed. If a run is interrupted, the same command takes it up again.
    """
    from kasr.hub.preset import Preset

    if not options["tokenizer"]:
        for name in ("vocabulary_size", "normalizer", "lexicon", "blocks"):
            if options[name]:
                raise click.UsageError(f"--{name.replace('_', '-')} needs --tokenizer.")
    if options["average"] > options["epochs"]:
        raise click.UsageError("--average cannot be more than --epochs.")
    parent, output = Preset.open(preset), output.expanduser()
    parent.check_recognises()
    _check_output(output, parent, overwrite)
    common.import_keras()
    with _reserved(output / _CHECKPOINTS), warnings.catch_warnings():
        warnings.showwarning = lambda message, *where: _say(_with_flags(str(message)))
        _train(parent, output, **options)
    click.echo(output)


def _train(
    parent: "Preset",
    output: Path,
    *,
    manifests: tuple[Path, ...],
    dev: Path | None,
    lora_rank: int,
    learning_rate: float | None,
    tokenizer: str | None,
    vocabulary_size: int | None,
    normalizer: str | None,
    lexicon: Path | None,
    blocks: int | None,
    language: str | None,
    chunk_ms: int | None,
    mixed_precision: bool,
    batch_seconds: float,
    max_seconds: float,
    augment: bool,
    babble: Path | None,
    skip_bad_rows: bool,
    allow_empty_text: bool,
    seed: int,
    epochs: int,
    accumulate: int,
    average: int,
) -> None:
    import keras

    from kasr import models, training
    from kasr.text import train_tokenizer
    from kasr.training.corpus import gather
    from kasr.training.progress import Progress

    rows = gather(manifests)
    validation = training.ValidationWER(dev, chunk_ms=chunk_ms) if dev else None
    # Keras draws its seeds from here. `set_random_seed` would load TensorFlow on any backend.
    random.seed(seed)
    if mixed_precision:
        keras.config.set_dtype_policy("mixed_bfloat16")
    model = models.load(parent)
    if tokenizer:
        vocabulary = train_tokenizer(
            tokenizer,
            (row.text for row in rows),
            size=vocabulary_size,
            lexicon=lexicon,
            normalizer=normalizer or "basic",
        )
        model = model.with_tokenizer(vocabulary, blocks)
    if lora_rank:
        model.enable_lora(lora_rank)
    if language:
        model.decoding["language"], model.about["language"] = language, [language]
    model.transcribe([], chunk_ms=chunk_ms)  # Refuses a language or chunks that it cannot have.
    if chunk_ms:
        frame_ms = 1000 * model.geometry.hop / model.sample_rate
        if chunk_ms % frame_ms:
            raise InputError(f"--chunk-ms must be a multiple of this model's {frame_ms:g} ms.")
        model.training_chunks = round(chunk_ms / frame_ms)

    try:
        dataset = model.dataset(
            rows,
            batch_seconds=batch_seconds,
            max_seconds=max_seconds,
            augment=training.Augmentation(babble=babble) if babble else augment,
            seed=seed,
            on_error="skip" if skip_bad_rows else "raise",
            allow_empty_text=allow_empty_text,
        )
    except InputError as error:
        raise InputError(_with_flags(str(error))) from None
    peak = learning_rate or (5e-4 if lora_rank else 5e-5)
    optimizer = keras.optimizers.AdamW(
        training.warmup_cosine(peak, epochs * len(dataset)),
        beta_2=0.98,
        global_clipnorm=1.0,
        gradient_accumulation_steps=accumulate if accumulate > 1 else None,
    )
    model.compile(optimizer=optimizer)
    checkpoint = training.Checkpoint(
        output / _CHECKPOINTS,
        dataset,
        every_seconds=120 if lora_rank else 600,
        keep_epochs=average if average > 1 else 0,
        settings={
            "--preset": parent.fingerprint(),
            "list of manifests": [str(path.resolve()) for path in manifests],
            "--learning-rate": peak,
            "--lora-rank": lora_rank,
            "--language": language,
            "--chunk-ms": chunk_ms,
            "--accumulate": accumulate,
            "--average": average,
            "--seed": seed,
        },
    )
    _say(f"{len(dataset.utterances)} rows, {len(dataset)} batches an epoch")
    if validation:
        before = validation.measure(model)
        if before.problems and not skip_bad_rows:
            heading = f"Rows of {dev} cannot be read; fix them, or pass --skip-bad-rows:"
            raise InputError("\n  ".join([heading, *before.problems]))
        _say(f"Before training: WER {before.wer:.2f}%, CER {before.cer:.2f}%")

    # The checkpoint comes first, so that an epoch is safe before it is scored.
    callbacks = [checkpoint, *filter(None, [validation]), Progress(checkpoint)]
    logs = model.fit(dataset, epochs=epochs, callbacks=callbacks, verbose=0).history
    if average > 1:
        training.average_checkpoints(model, checkpoint.epoch_files())
    if dev and validation:
        if average > 1 or "val_wer" not in logs:
            after = validation.measure(model)
            logs = {"val_wer": [after.wer], "val_cer": [after.cer]}
            _say(f"Final model: WER {after.wer:.2f}%, CER {after.cer:.2f}%")
        setting = "validation, greedy" + (f", {chunk_ms} ms chunks" if chunk_ms else "")
        model.about["results"] = [
            {"dataset": dev.name, "setting": setting, "metric": m, "value": logs[f"val_{m}"][-1]}
            for m in ("wer", "cer")
        ]
    model.save_to_preset(output)
    checkpoint.clear()


def _check_output(output: Path, parent: "Preset", overwrite: bool) -> None:
    from kasr.hub.writing import check_writable

    check_writable(output)
    if parent.reads(output):
        raise InputError(f"{output} holds the preset that training starts from; choose another.")
    taken = [name for name in (CONFIG, TOKENIZER, WEIGHTS) if (output / name).exists()]
    if taken and not overwrite:
        raise InputError(
            f"{output} already holds {', '.join(taken)}. Choose another, or pass --overwrite."
        )


@contextlib.contextmanager
def _reserved(folder: Path) -> Iterator[None]:
    """Keeps a second run out of the folder, and removes it afterwards if nothing is left in it."""
    from filelock import FileLock, Timeout

    made = [path for path in (folder, folder.parent) if path == folder or not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is training into {folder.parent}.") from None
    try:
        yield
    finally:
        lock.release()
        with contextlib.suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def _with_flags(message: str) -> str:
    """The library's advice names Python's arguments; a user of the command needs its options."""
    for argument, flag in _FLAGS.items():
        message = message.replace(argument, flag)
    return message


def _say(message: str) -> None:
    click.echo(message, err=True)
