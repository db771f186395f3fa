import random

import keras
import numpy as np
import pytest

import kasr
from kasr.models import RecurrentLM
from kasr.recognition import language
from kasr.search.ctc import Prefixes, prefix_beam
from kasr.search.guides import text_score
from kasr.search.labels import label_beam
from kasr.search.scorers import CTCPrefixScorer, GuideScorer
from kasr.text import BLANK, GraphemeTokenizer, train_tokenizer
from tests.layers.helpers import run
from tests.models import tiny
from tests.search import truth

LETTERS = GraphemeTokenizer([BLANK, " ", "a", "b"])


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    random.seed(0)
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text("Ab, ab!\n\nab\nZebra\n" * 4, "utf-8-sig")
    model = RecurrentLM(LETTERS, width=8, embedding_width=4)
    data = model.dataset(path, max_buckets=1)
    assert data.left_out == ["Zebra"] * 4
    model.compile(optimizer=keras.optimizers.Adam(0.05))
    losses = model.fit(data, epochs=30, verbose=0).history["loss"]
    assert losses[0] > 1.2 > 0.4 > losses[-1]
    return model


def test_a_guide_scores_as_the_keras_model_does_whatever_the_order_of_tokens(lm):
    tokens = LETTERS.encode("ab ba")
    log_probs = run(lm, {"tokens": np.int32([tokens])})[0]
    expected = 0.5 * (log_probs[range(7), [*tokens, 0]].sum() + 0.25 * 6)
    other = GraphemeTokenizer([BLANK, "b", "c", " ", "a"])
    guide = language.guide(lm, other, 0.5, 0.25)
    assert text_score(guide, other.encode("ab ba")) == pytest.approx(expected, abs=1e-4)
    assert text_score(guide, other.encode("cb")) < text_score(guide, other.encode("ab")) - 3
    with pytest.raises(kasr.InputError, match="lacks most of the recogniser's tokens"):
        language.guide(lm, train_tokenizer("word", ["ab ba"]), 1, 0)


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_both_kinds_of_search_add_it_to_every_text(lm, library):
    def search(xp, log_probs, lengths, guide):
        start = Prefixes.empty(xp, 1, 40, [guide])
        prefixes, tokens, _ = prefix_beam(xp, log_probs, lengths, start, [guide])
        scores = xp.logaddexp(prefixes.blank, prefixes.label)
        scorers = [(1, CTCPrefixScorer(xp, log_probs, lengths)), (1, GuideScorer(xp, guide, 4))]
        by_frames = tokens, scores + prefixes.guided.final_boost(xp, [guide])
        return by_frames, tuple(label_beam(xp, scorers, lengths, 3, 64))

    log_probs, guide = truth.posteriors(0, 1, 3, 4), language.guide(lm, LETTERS, 0.7, 0.1)
    expected = {t: s + text_score(guide, t) for t, s in truth.ctc_texts(log_probs[0]).items()}
    for tokens, scores in truth.run(library, search, log_probs, np.int32([3]), guide):
        assert truth.as_dict(tokens[0], scores[0]) == pytest.approx(expected, abs=1e-3)


def test_it_is_a_preset_and_travels_inside_a_recogniser(lm, tmp_path):
    lm.save_to_preset(tmp_path / "lm")
    model = tiny.tiny(letters="ab")
    count, model.lm = len(model.weights), kasr.from_preset(tmp_path / "lm")
    assert len(model.weights) == count
    model.save_to_preset(tmp_path / "both")
    sources = (lm, tmp_path / "lm", tmp_path / "both", kasr.from_preset(tmp_path / "both").lm)
    scores = [text_score(language.guide(source, LETTERS, 1, 0), [2, 3, 1]) for source in sources]
    assert scores == pytest.approx([scores[0]] * 4, abs=0.01)
    with pytest.raises(kasr.PresetError, match="is a language model"):
        kasr.from_preset(tmp_path / "lm", "int8")
