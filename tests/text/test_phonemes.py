import json

import pytest

from kasr.errors import InputError
from kasr.text import PhonemeTokenizer, Tokenizer, read_lexicon, train_tokenizer

pytestmark = pytest.mark.any_backend

CMUDICT = """\
;;; A comment
A.  EY1
A  AH0
READ  R IY1 D
READ(2)  R EH1 D
PARIS  P EH1 R IH0 S # a place

<UNK>\tSPN
"""


@pytest.fixture
def tokenizer(tmp_path):
    (tmp_path / "cmudict").write_text(CMUDICT)
    return PhonemeTokenizer(tmp_path / "cmudict")


def ids_of(tokenizer, phonemes):
    return [tokenizer.tokens.index(phoneme.replace("|", " ")) for phoneme in phonemes.split()]


def test_a_word_encodes_to_its_first_pronunciation(tokenizer):
    assert tokenizer.lexicon.keys() == {"a", "read", "paris"}
    assert tokenizer.encode("A read.") == ids_of(tokenizer, "AH0 | R IY1 D |")


def test_variants_and_near_misses_decode_to_words(tokenizer):
    ids = ids_of(tokenizer, "R EH1 D | | P EH1 R S")
    assert tokenizer.words(ids) == [("read", 0, 2), ("paris", 5, 8)]


def test_words_outside_the_lexicon_are_named(tokenizer):
    with pytest.raises(InputError, match="cannot write 'book'"):
        tokenizer.encode("Read a book")


def test_the_commonest_homophone_wins_even_after_saving():
    trained = train_tokenizer("phoneme", ["two two to"], lexicon={"to": "T UW", "two": "T UW"})
    loaded = Tokenizer.from_config(json.loads(json.dumps(trained.get_config(), sort_keys=True)))
    assert loaded.decode(loaded.encode("to")) == "two"


def test_words_of_several_chinese_characters():
    tokenizer = PhonemeTokenizer({"银行": "in2 h ang2", "行": "x ing2", "不": "b u4"})
    ids = tokenizer.encode("银行不行")
    assert ids == ids_of(tokenizer, "in2 h ang2 | b u4 | x ing2 |")
    assert tokenizer.decode(ids) == "银行不行"
    assert tokenizer.words(ids) == [("银", 0, 2), ("行", 0, 2), ("不", 4, 5), ("行", 7, 8)]
    assert tokenizer.missing("银行好") == {"好"}


def test_kaldi_probabilities_are_skipped(tmp_path):
    (tmp_path / "lexiconp.txt").write_text("the 1.0 DH AH\nthe 0.25 DH IY\n")
    assert read_lexicon(tmp_path / "lexiconp.txt") == {"the": ["DH AH", "DH IY"]}


def test_bad_files(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_lexicon(tmp_path / "lexicon.txt")
    (tmp_path / "lexicon.txt").write_text("a AH\nthe\n")
    with pytest.raises(InputError, match="line 2: 'the' has no phonemes"):
        read_lexicon(tmp_path / "lexicon.txt")


def test_a_lexicon_is_found_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "cmudict").write_text(CMUDICT)
    assert read_lexicon("~/cmudict")["READ"] == ["R IY1 D", "R EH1 D"]
