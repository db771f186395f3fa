import pytest

from kasr.text import BLANK, Tokenizer, UnitTokenizer

pytestmark = pytest.mark.any_backend

PIECES = ["▁", "▁A", "▁AB", "B", "C", "好"]


@pytest.mark.parametrize(
    ("units", "text", "split", "written"),
    [
        (PIECES, "Abc, a 好 cb", "▁AB C ▁A 好 ▁ C B", "abc a好 cb"),
        (["▁", "a", "b"], "Ab a", "a b ▁ a", "ab a"),
        (["你", "好", "A"], "你 好，a", "你 好 A", "你好a"),
    ],
)
def test_a_table_with_no_model_takes_the_longest_units(units, text, split, written):
    config = UnitTokenizer([BLANK, "<unk>", *units, "<sos/eos>"]).get_config()
    tokenizer = Tokenizer.from_config(config)
    ids = tokenizer.encode(text)
    assert [tokenizer.tokens[i] for i in ids] == split.split()
    assert tokenizer.decode([1, *ids, tokenizer.size - 1]) == written


def test_what_the_table_lacks_is_named():
    assert UnitTokenizer([BLANK, "<unk>", *PIECES]).missing("abz 坏") == {"Z", "坏"}
