import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.errors import InputError
from kasr.search import ctc, host
from kasr.search.guides import text_score
from kasr.search.labels import label_beam
from kasr.search.ngrams import NGramGuide
from kasr.search.pairs import PairTable
from kasr.search.scorers import CTCPrefixScorer, GuideScorer
from kasr.text import GraphemeTokenizer, train_tokenizer
from kasr.text.kneser_ney import train_ngrams
from tests.search import truth

LETTERS = GraphemeTokenizer(["<blank>", " ", "a", "b"])
MODEL = train_ngrams(["a ab", "a ab b", "aba a", "b a ab", "a"], (1, 1, 1))


def sentence_score(model, words):
    """At a weight of 0.7 and a bonus of 0.4, computed on whole words."""
    known = ("<s>", *(word if word in model.words else "<unk>" for word in words), "</s>")
    table = truth.listed(model)
    score = sum(truth.backed_off(table, known[: i + 1]) for i in range(1, len(known)))
    spelling = sum(len(word) for word in words if word not in model.words)
    return 0.7 * (score - 1.5 * spelling + 0.4 * sum(len(word) + 1 for word in words))


@pytest.mark.parametrize("library", truth.LIBRARIES)
@pytest.mark.parametrize("search", ["frames", "labels"])
def test_both_searches_add_each_texts_score_to_its_ctc_score(library, search):
    def by_frames(xp, log_probs, lengths, guide):
        start = ctc.Prefixes.empty(xp, 1, 160, [guide])
        prefixes, tokens, _ = ctc.prefix_beam(xp, log_probs, lengths, start, [guide])
        scores = xp.logaddexp(prefixes.blank, prefixes.label)
        return tokens, scores + prefixes.guided.final_boost(xp, [guide])

    def by_labels(xp, log_probs, lengths, guide):
        scorers = [CTCPrefixScorer(xp, log_probs, lengths), GuideScorer(xp, guide, 4)]
        return label_beam(xp, [(1.0, scorer) for scorer in scorers], lengths, 5, 160)

    log_probs, guide = truth.posteriors(0, 1, 5, 4), NGramGuide.of(MODEL, LETTERS, 0.7, 0.4)
    function = by_frames if search == "frames" else by_labels
    tokens, scores = truth.run(library, function, log_probs, np.array([5], np.int32), guide)
    expected = {
        text: score + sentence_score(MODEL, LETTERS.decode(text).split())
        for text, score in truth.ctc_texts(log_probs[0]).items()
    }
    assert truth.as_dict(tokens[0], scores[0]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("least_counts", [(1,), (1, 1, 2)])
@pytest.mark.parametrize(
    ("kind", "options"), [("grapheme", {}), ("word", {}), ("subword", {"size": 20})]
)
def test_a_text_scores_the_same_whatever_its_tokens(kind, options, least_counts):
    known = ["the cat sat on the mat", "the cat ate the rat", "a rat sat on a hat"]
    model, text = train_ngrams(known, least_counts), "the cat sat on that hats mat"
    tokenizer = train_tokenizer(kind, [*known, text], **options)
    score = text_score(NGramGuide.of(model, tokenizer, 0.7, 0.4), tokenizer.encode(text))
    assert score == pytest.approx(sentence_score(model, text.split()), abs=1e-3)


def test_each_chinese_character_is_a_word():
    model, tokenizer = (
        train_ngrams(["我在北京", "我住北京"]),
        train_tokenizer("grapheme", ["我在北京住"]),
    )
    score = text_score(NGramGuide.of(model, tokenizer, 0.7, 0.4), tokenizer.encode("我在京住"))
    assert score == pytest.approx(sentence_score(model, "我在京住"), abs=1e-3)


def test_a_model_in_capitals_serves_a_recogniser_in_lower_case():
    guide = NGramGuide.of(train_ngrams(["A AB", "AB B"]), LETTERS, 0.7, 0.4)
    expected = sentence_score(train_ngrams(["a ab", "ab b"]), ["a", "ab"])
    assert text_score(guide, LETTERS.encode("a ab")) == pytest.approx(expected, abs=1e-3)


def test_a_model_of_another_language_is_refused():
    with pytest.raises(InputError, match="none of the language model's words"):
        NGramGuide.of(train_ngrams(["я здесь"]), LETTERS, 1.0, 0.0)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dictionaries(st.tuples(st.integers(0, 9), st.integers(0, 9)), st.integers(1, 99)))
def test_the_hash_table_is_a_dict(pairs):
    table = PairTable.of(*np.array([(*k, v) for k, v in pairs.items()], int).reshape(-1, 3).T)
    keys = np.arange(10, dtype=np.int32)
    expected = [[pairs.get((a, b), 0) for b in range(10)] for a in range(10)]
    assert table.get(host, keys[:, None], keys).tolist() == expected
