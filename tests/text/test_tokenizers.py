import io
import json

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.errors import InputError, PresetError
from kasr.text import (
    ByteTokenizer,
    GraphemeTokenizer,
    SubwordTokenizer,
    Tokenizer,
    WordTokenizer,
    join_words,
    train_tokenizer,
)

pytestmark = pytest.mark.any_backend

LEXICON = {"the": "DH AH", "cat": "K AE T", "it's": "IH T S", "zoë": "Z OW IY", "猫": "M AW"}
TEXTS = ["The cat!", "It's the cat, Zoë.", "猫猫 cat"]
LETTERS = GraphemeTokenizer(
    ["<blank>", "<s>", "</s>", "<unk>", " ", *"etaonihsrdlumwcfgypbvk'xjqz"], normalizer="english"
)
quick = settings(derandomize=True, deadline=None, max_examples=20)


@pytest.fixture(scope="module", params=["grapheme", "word", "subword", "byte", "phoneme"])
def tokenizer(request):
    lexicon = LEXICON if request.param == "phoneme" else None
    return train_tokenizer(request.param, TEXTS, lexicon=lexicon)


class TestEveryKind:
    @quick
    @given(words=st.lists(st.sampled_from(list(LEXICON))))
    def test_round_trip(self, tokenizer, words):
        ids = tokenizer.encode(", ".join(words).upper())
        assert all(0 < i < tokenizer.size for i in ids)
        assert tokenizer.decode(ids) == join_words(words)
        assert [word for word, _, _ in tokenizer.words(ids)] == words

    @quick
    @given(data=st.data())
    def test_any_ids_give_tidy_text_and_ordered_words(self, tokenizer, data):
        ids = data.draw(st.lists(st.integers(0, tokenizer.size - 1)))
        text, words = tokenizer.decode(ids), tokenizer.words(ids)
        assert text == " ".join(text.split())
        assert "".join(word for word, _, _ in words) == text.replace(" ", "")
        assert all(0 <= first <= last < len(ids) for _, first, last in words)
        assert words == sorted(words, key=lambda word: word[1])

    def test_blanks_move_positions_and_nothing_else(self, tokenizer):
        ids = tokenizer.encode("the cat 猫")
        spaced = [j for i in ids for j in (i, 0)]
        assert tokenizer.tokens[0] == "<blank>"
        assert tokenizer.words(spaced) == [(w, 2 * a, 2 * b) for w, a, b in tokenizer.words(ids)]

    def test_config_survives_json(self, tokenizer):
        copy = Tokenizer.from_config(json.loads(json.dumps(tokenizer.get_config(), sort_keys=True)))
        assert (type(copy), copy.tokens) == (type(tokenizer), tokenizer.tokens)
        assert copy.encode(TEXTS[1]) == tokenizer.encode(TEXTS[1])

    def test_ids_outside_the_vocabulary(self, tokenizer):
        for i in (-1, tokenizer.size):
            with pytest.raises(InputError, match="outside"):
                tokenizer.decode([i])


@pytest.mark.parametrize(
    ("kind", "missing"), [("grapheme", {"d", "g"}), ("subword", {"d", "g"}), ("word", {"dgo"})]
)
def test_what_cannot_be_written_is_named(kind, missing):
    tokenizer = train_tokenizer(kind, TEXTS)
    assert tokenizer.missing("The dgo!") == missing
    with pytest.raises(InputError, match=repr(min(missing))):
        tokenizer.encode("The dgo!")


def test_a_space_ends_every_word():
    assert LETTERS.encode("Tea, 1!") == [6, 5, 7, 4, 8, 9, 5, 4]
    assert LETTERS.encode("...") == []


def test_special_tokens_and_separators_belong_to_no_word():
    ids = [1, 4, 6, 3, 8, 4, 4, 0, 7, 2]
    assert LETTERS.decode(ids) == "to a"
    assert LETTERS.words(ids) == [("to", 2, 4), ("a", 8, 8)]


def test_other_scripts_are_reported():
    assert LETTERS.missing("Zoë said да") == {"д", "а"}


def test_text_never_encodes_to_a_special_token():
    tokenizer = WordTokenizer(["<blank>", "<unk>", "yes"], normalizer="none")
    assert tokenizer.missing("yes <unk> <blank>") == {"<unk>", "<blank>"}


def test_a_character_spans_its_bytes():
    tokenizer = ByteTokenizer()
    ids = tokenizer.encode("é 你好")
    assert ids == [byte + 1 for byte in "é 你好".encode()]
    assert tokenizer.words(ids) == [("é", 0, 1), ("你", 3, 5), ("好", 6, 8)]
    assert tokenizer.decode(ids[:-1]) == "é 你"


def test_a_foreign_sentencepiece_model_keeps_its_pieces():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat"]),
        model_writer=model,
        model_type="bpe",
        vocab_size=272,
        byte_fallback=True,
        minloglevel=2,
    )
    original = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    tokenizer = SubwordTokenizer(model.getvalue())
    ids = tokenizer.encode("the 猫 sat")
    assert ids == [i + 1 for i in original.encode("the 猫 sat")]
    assert tokenizer.decode(ids) == "the 猫 sat"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "Unknown tokenizer type"),
        ({"type": ["word"]}, "Unknown tokenizer type"),
        ({"type": "os.system"}, "Unknown tokenizer type"),
        ({"type": "word"}, "tokens"),
        ({"type": "word", "tokens": ["a"]}, "<blank>"),
        ({"type": "word", "tokens": ["<blank>", 1]}, "Malformed"),
        ({"type": "word", "tokens": ["<blank>", "a", "a"]}, "more than once"),
        ({"type": "grapheme", "tokens": ["<blank>", "a"]}, "needs ' '"),
        ({"type": "grapheme", "tokens": ["<blank>", " ", "ab"]}, "one character"),
        ({"type": "byte", "normalizer": "french"}, "french"),
        ({"type": "subword", "model": "AAAA"}, "not a SentencePiece model"),
        ({"type": "subword", "model": ""}, "not a SentencePiece model"),
        ({"type": "phoneme", "lexicon": "a/file.txt"}, "Malformed"),
    ],
)
def test_malformed_configs(config, message):
    with pytest.raises(PresetError, match=message):
        Tokenizer.from_config(config)


class TestTraining:
    def test_mandarin_is_the_same_segmented_or_not(self):
        tokenizer = train_tokenizer("grapheme", ["房价 上涨。", "房价下跌"])
        assert tokenizer.tokens == ["<blank>", " ", *"价房上下涨跌"]
        ids = tokenizer.encode("房价 下跌")
        assert ids == tokenizer.encode("房价下跌") == [3, 2, 5, 7, 1]
        assert tokenizer.words(ids) == [(word, i, i) for i, word in enumerate("房价下跌")]

    def test_size_keeps_the_commonest(self):
        assert train_tokenizer("word", ["c b a c b c"], size=3).tokens == ["<blank>", "c", "b"]

    def test_subwords_fill_their_size(self):
        texts = [f"{a}{b}" for a in ("walk", "talk", "jump") for b in ("ed", "ing", "s")] * 3
        tokenizer = train_tokenizer("subword", texts, size=28)
        assert tokenizer.size == 28
        assert len(tokenizer.encode("jumping")) <= 4

    @pytest.mark.parametrize(
        ("kind", "texts", "options", "message"),
        [
            ("letters", TEXTS, {}, "Choose from"),
            ("byte_pair", TEXTS, {}, "Choose from: grapheme, word, subword, byte, phoneme[.]"),
            ("word", ["", "?"], {}, "no text"),
            ("word", "the cat", {}, "list of transcripts"),
            ("word", TEXTS, {"size": 0}, "no room"),
            ("word", TEXTS, {"lexicon": LEXICON}, "no other kind"),
            ("phoneme", TEXTS, {}, "needs lexicon"),
            ("byte", TEXTS, {"size": 100}, "cannot be chosen"),
            ("subword", ["abc"], {"size": 5}, "size=6 or more"),
        ],
    )
    def test_bad_requests(self, kind, texts, options, message):
        with pytest.raises(InputError, match=message):
            train_tokenizer(kind, texts, **options)

    def test_the_smallest_subword_size_works(self):
        assert train_tokenizer("subword", ["abc"], size=6).size == 6
