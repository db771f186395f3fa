import string

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kasr.errors import InputError
from kasr.text import get_normalizer

pytestmark = pytest.mark.any_backend

english, basic, none = map(get_normalizer, ["english", "basic", "none"])
quick = settings(derandomize=True, deadline=None, max_examples=100)
fragments = st.sampled_from(
    [*"0159 .,:-'’$£%&_aséİß中½²\u0301\u200d", "mr", "dr", "st", "th", "000", " million", "pm"]
)
messy_text = st.lists(fragments).map("".join) | st.text()


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("Hello, Zoë! It's 42.", "hello zoe it's forty two"),
        ("‘It’s well-known’—she said…", "it's well known she said"),
        ("Mr. and Mrs Smith & Dr. Drake", "mister and missus smith and doctor drake"),
        ("Encyclopædia, Straße, Łódź", "encyclopaedia strasse lodz"),
        ("co\u00adoperate\u00a0ﬁrst", "cooperate first"),
        ("1st 22nd 103rd", "first twenty second one hundred third"),
        ("3.14 or .5", "three point one four or point five"),
        ("1,234,000", "one million two hundred thirty four thousand"),
        ("1,2,3", "one two three"),
        ("1984, 1905, 1900", "nineteen eighty four nineteen oh five nineteen hundred"),
        ("2000, 2007, 2024", "two thousand two thousand seven twenty twenty four"),
        ("1,984", "one thousand nine hundred eighty four"),
        ("the 1980s and '60s", "the nineteen eighties and sixties"),
        ("$1, $2.50, $0.01", "one dollar two dollars fifty cents one cent"),
        ("£3.05, €0", "three pounds five pence zero euros"),
        ("$1984.00", "one thousand nine hundred eighty four dollars"),
        ("$1.5 million", "one point five million dollars"),
        ("12.5%", "twelve point five percent"),
        ("-5°, 3-4", "minus five degrees three four"),
        ("9:05, 10:30, 7:00, 8:00 pm", "nine oh five ten thirty seven o'clock eight pm"),
        ("½ or 2¾", "one half or two and three quarters"),
        ("007, MP3, Apollo 11's", "zero zero seven mp three apollo eleven's"),
        ("1" * 400, " ".join(["one"] * 400)),
        ("Say Йод, 你好!", "say йод 你好"),
        ("?!", ""),
    ],
    ids=lambda text: text[:20],
)
def test_english(written, said):
    assert english(written) == said


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Ça va, ZOË? L’eau: 42!", "ça va zoë l'eau 42"),
        ("Ｆｕｌｌ　width", "full width"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("你好， 世界。 用GPU跑", "你好世界用 gpu 跑"),
        ("안녕 하세요!", "안녕 하세요"),
        ("می\u200cروم", "می\u200cروم"),
        ("good ❤️ 👨‍👩‍👧 day", "good day"),
    ],
)
def test_basic(written, expected):
    assert basic(written) == expected


def test_none_changes_only_white_space():
    assert none(" Hello,\t\nZoë!\u00a042 ") == "Hello, Zoë! 42"


@quick
@given(st.lists(st.text(string.ascii_lowercase, min_size=4)))
@example(["mister", "o'clock", "drs", "it's", "i", "a", "st"])
def test_english_leaves_librispeech_text_alone(words):
    text = " ".join(words)
    assert english(text) == english(text.upper()) == text


@pytest.mark.parametrize("normalize", [english, basic, none])
@quick
@given(messy_text)
def test_idempotent(normalize, text):
    assert normalize(normalize(text)) == normalize(text)


@quick
@given(st.text(string.printable))
def test_english_writes_any_ascii_with_28_characters(text):
    assert set(english(text)) <= set(string.ascii_lowercase + "' ")


def test_unknown_name():
    with pytest.raises(InputError, match="english, basic, none"):
        get_normalizer("french")
