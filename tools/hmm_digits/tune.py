"""Choosing the decoding options on held-out clips."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from examples.las_digits import RATE, strings
from kasr.models.hmm import HybridHMM
from kasr.training import Utterance
from tools.hmm_digits import data


def decoding(
    model: HybridHMM, clips: Sequence[Utterance], noise: Sequence[Utterance]
) -> dict[str, Any]:
    """The price of a word that errs least, and a calibration of the confidences at that price."""
    connected = list(strings(clips, 7))
    rows = [*clips, *connected, *data.in_noise(connected, 10), *noise]
    bonus = min((-1, -2, -4, -8), key=lambda bonus: _judge(model, rows, bonus)[0])
    _, odds, right = _judge(model, [*rows, *data.in_noise(connected, 0)], bonus)
    fitted = LogisticRegression().fit(odds, right)
    calibration = [round(value.item(), 3) for value in (fitted.coef_, fitted.intercept_)]
    return {"mode": "beam", "length_bonus": bonus, "calibration": calibration}


def _judge(
    model: HybridHMM, rows: Sequence[Utterance], bonus: float
) -> tuple[int, list[list[float]], list[bool]]:
    """The number of errors, and for each word written its log-odds and whether it is right."""
    errors, odds, right = 0, [], []
    results = model.transcribe([row.audio for row in rows], sample_rate=RATE, length_bonus=bonus)
    for row, result in zip(rows, results, strict=True):
        edits = SequenceMatcher(None, row.text.split(), result.text.split()).get_opcodes()
        for kind, said, said_end, written, written_end in edits:
            errors += (kind != "equal") * max(said_end - said, written_end - written)
            right += [kind == "equal"] * (written_end - written)
        odds += [[logit(min(max(word.confidence, 1e-4), 1 - 1e-4))] for word in result.words]
    return errors, odds, right
