from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.errors import InputError
from kasr.text import ErrorCounts, error_rates

pytestmark = pytest.mark.any_backend

sentences = st.lists(st.sampled_from(["a", "b", "ab", "B!"]), max_size=5).map(" ".join)


@cache
def distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    substitute = distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(substitute, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(sentences, sentences), max_size=4))
def test_counts_are_edit_distances(pairs):
    rates = error_rates((r for r, _ in pairs), (h for _, h in pairs))
    for counts, units in [(rates.words, str.split), (rates.characters, list)]:
        split = [(tuple(units(r)), tuple(units(h))) for r, h in pairs]
        assert counts.errors == sum(distance(r, h) for r, h in split)
        assert counts.length == sum(len(r) for r, _ in split)
        assert counts.insertions - counts.deletions == sum(len(h) - len(r) for r, h in split)


def test_the_rate_is_over_the_corpus_not_a_mean_of_sentences():
    words = error_rates(["the cat sat down", "yes"], ["the cat sat down now", "no"]).words
    assert words == ErrorCounts(substitutions=1, insertions=1, deletions=0, length=5)
    assert words.rate == 40


@pytest.mark.parametrize(
    ("references", "hypotheses", "rate"),
    [([], [], 0), ("", "", 0), ("a b", "", 100), ("", "a", 100)],
)
def test_empty_text(references, hypotheses, rate):
    rates = error_rates(references, hypotheses)
    assert rates.words.rate == rates.characters.rate == rate


def test_a_chinese_character_is_a_word():
    rates = error_rates("房价上涨", "房价下涨")
    assert rates.words.rate == rates.characters.rate == 25


def test_unequal_lists():
    with pytest.raises(InputError, match="2 references, but 1 hypotheses"):
        error_rates(["a", "b"], ["a"])
