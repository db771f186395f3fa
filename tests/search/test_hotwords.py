import pytest

from kasr.errors import InputError
from kasr.search.guides import text_score
from kasr.search.hotwords import Hotwords
from kasr.text import train_tokenizer

LETTERS = train_tokenizer("grapheme", ["abcdefghijklmnopqrstuvwxyz"])


def bonus(phrases, text, tokenizer=LETTERS):
    return text_score(Hotwords.of(phrases, tokenizer, 1.0), tokenizer.encode(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("ann", 3), ("ann ann", 6), ("planned", 0), ("anna", 0), ("an", 0), ("in new york", 7)],
)
def test_only_whole_words_count_whatever_their_case(text, expected):
    assert bonus(["ANN", "New York"], text) == expected


def test_a_script_without_spaces_matches_anywhere():
    assert bonus(["北京"], "我在北京住", train_tokenizer("grapheme", ["我在北京住"])) == 2


@pytest.mark.parametrize(("phrase", "cause"), [("naïve", "'ï'"), ("?!", "no word")])
def test_a_hotword_that_cannot_act_says_why(phrase, cause):
    with pytest.raises(InputError, match=cause):
        Hotwords.of([phrase], LETTERS, 1.0)
