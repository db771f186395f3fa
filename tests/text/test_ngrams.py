import gzip
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.errors import InputError
from kasr.text.kneser_ney import train_ngrams
from kasr.text.ngrams import NGramModel
from tests.search.truth import backed_off, listed

pytestmark = pytest.mark.any_backend

ARPA = """Made by hand.

\\data\\
ngram 1=4
ngram 2=3
ngram 3=1

\\1-grams:
-0.5\tB\t-0.25
-99\t<s>\t-0.5
-1.5\t</s>
-1\tA\t-0.75

\\2-grams:
-0.2\tB A
-0.3\tA B\t-0.1
-0.4\t<s> A\t-0.6

\\3-grams:
-0.05\t<s> A B

\\end\\
"""


def test_kneser_ney_gives_the_textbook_value():
    # Too little text to estimate discounts from, so they are 0.5, 1 and 1.5.
    model = train_ngrams(["a b", "a b", "a c", "c b"], (1, 1))
    after_how_many = {"a": 1, "b": 2, "c": 2, "</s>": 2}
    unigram = (after_how_many["b"] - 1) / 7 + (0.5 + 3 * 1) / 7 / 5
    expected = (2 - 1) / 3 + (1 + 0.5) / 3 * unigram
    assert math.exp(backed_off(listed(model), ("a", "b"))) == pytest.approx(expected)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=6), min_size=1, max_size=40),
    st.sampled_from([(1,), (1, 1), (1, 1, 2), (2, 2, 3), (1, 1, 1, 1)]),
    st.sampled_from([None, {"a": 3, "z": 1}]),
)
def test_every_context_gives_probabilities_that_add_up_to_one(
    sentences, least_counts, listed_words
):
    model = train_ngrams(map(" ".join, sentences), least_counts, listed_words)
    assert ("z" in model.words) == bool(listed_words)
    table = listed(model)
    for context in [(), ("d", "d", "d"), *table]:
        total = sum(math.exp(backed_off(table, (*context, word))) for word in model.words)
        assert total == pytest.approx(1, abs=1e-4)


def test_a_saved_model_comes_back_within_its_rounding(tmp_path):
    rng = np.random.default_rng(0)
    model = train_ngrams(" ".join(f"é{n}" for n in rng.zipf(1.3, 9)) for _ in range(300))
    model.save(tmp_path / "lm.npz")
    before, after = listed(model), listed(NGramModel.load(tmp_path / "lm.npz"))
    assert list(before) == list(after)
    np.testing.assert_allclose(list(before.values()), list(after.values()), atol=0.051)


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz", "windows.lm"])
def test_an_arpa_file_is_read(tmp_path, name):
    text = "\ufeff" + ARPA.replace("\n", "\r\n").replace("\t", " ") if "win" in name else ARPA
    (tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(text.encode()))
    table = listed(NGramModel.load(tmp_path / name))
    for text, log10 in {"<s> A B": -0.05, "<s> A A": -2.35, "A B A": -0.3, "<unk>": -1.5}.items():
        assert backed_off(table, tuple(text.split())) == pytest.approx(log10 * math.log(10))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.arpa", ARPA[:-9]),
        ("odd.arpa", ARPA.replace("B A", "B C")),
        ("x.npz", "PK"),
        ("no", None),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        NGramModel.load(tmp_path / name)
