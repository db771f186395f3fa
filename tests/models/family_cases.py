"""The tiniest model of each family. One that is listed here gets all of `test_families.py`."""

from functools import partial

from kasr import models

_BLOCK = {"heads": 2, "hidden_width": 8, "kernel_size": 3, "dropout": 0.0}
_ENCODING = {
    "frontend": {"width": 8, "bins": 16, "channels": 2},
    "encoder": {
        "depth": 1,
        "block": _BLOCK | {"macaron": False, "relative_positions": False},
        "chunk_mask": {"left_context": 8, "lookahead": 2},
    },
    "spec_augment": {"time_share": 0, "channel_share": 0},
    "training_chunks": None,
}
_ADAPTER = {"adapter": {"width": 8, "kernel_size": 2}}
_TRANSDUCER = {"width": 8, "embedding_width": 4, "joint_width": 8}
_SPELLER = {"width": 8, "embedding_width": 4, "attention_options": {"width": 4}}

FAMILIES = {
    "ctc": partial(models.CTC, **_ENCODING),
    "u2": partial(models.U2, **_ENCODING, decoder={"width": 8, "depth": 1, "heads": 2}),
    "rnnt": partial(models.RNNT, **_ENCODING, **_ADAPTER, transducer=_TRANSDUCER),
    "rna": partial(models.RNA, **_ENCODING, **_ADAPTER, transducer=_TRANSDUCER),
    "neural_transducer": partial(
        models.NeuralTransducer,
        **_ENCODING,
        **_ADAPTER,
        transducer=_TRANSDUCER | {"window": 3, "heads": 2},
    ),
    "mocha": partial(models.MoChA, **_ENCODING, **_ADAPTER, speller=_SPELLER),
    "las": partial(models.LAS, listener={"width": 4, "depth": 1, "halvings": 1}, speller=_SPELLER),
}
