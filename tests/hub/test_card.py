import ast
import re
import shlex

import pytest
from huggingface_hub import ModelCard
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kasr.hub.card import is_unedited, model_card

pytestmark = pytest.mark.any_backend

BARE = {"format": 1, "family": "u2", "model": {}}
FULL = BARE | {
    "decoding": {"mode": "rescore"},
    "about": {
        "description": "A streaming Conformer.",
        "language": ["en", "no"],  # Unquoted, YAML reads Norwegian as False.
        "license": "apache-2.0",
        "base_model": "facebook/wav2vec2-base-960h",
        "data": ["LibriSpeech, CC BY 4.0"],
        "results": [
            {"dataset": "LibriSpeech test-clean", "setting": "greedy", "metric": "wer", "value": 4},
            {"dataset": "AISHELL-1", "setting": "640 ms", "metric": "cer", "value": 12.3456},
        ],
        "notes": "Trained on **read** speech.",
    },
}


def test_the_hub_client_reads_the_metadata():
    data = ModelCard(model_card(FULL, "hf://ada/talk@v1")).data
    assert (data.library_name, data.pipeline_tag) == ("kasr", "automatic-speech-recognition")
    assert (data.language, data.license) == (["en", "no"], "apache-2.0")
    assert (data.model_name, data.base_model) == ("talk", "facebook/wav2vec2-base-960h")
    assert "u2" in data.tags
    assert [(r.dataset_name, r.metric_type, r.metric_value) for r in data.eval_results] == [
        ("LibriSpeech test-clean", "wer", 4),
        ("AISHELL-1", "cer", 12.3456),
    ]


def test_sections():
    text = ModelCard(model_card(FULL, "talk")).text
    assert re.findall("^#+ (.*)", text, re.M) == ["talk", "Usage", "Results", "Data", "Notes"]
    assert "A streaming Conformer." in text
    assert "| AISHELL-1 | 640 ms | CER | 12.35% |" in text
    assert "- LibriSpeech, CC BY 4.0" in text
    assert "Trained on **read** speech." in text
    assert "pip install" not in text


def test_absent_facts_are_left_out():
    card = ModelCard(model_card(BARE, "talk"))
    assert card.data.to_dict().keys() == {"library_name", "pipeline_tag", "tags"}
    assert re.findall("^(?:#+|-) (.*)", card.text, re.M) == ["talk", "Family: u2", "Usage"]


@pytest.mark.parametrize("handle", ["hf://ada/talk", "Zoë's models/a b", r"C:\new\talk"])
def test_usage_can_be_pasted(handle):
    python, shell = re.findall(r"```\w+\n(.*?)```", model_card(BARE, handle), re.S)
    assert ast.parse(python).body[1].value.args[0].value == handle
    assert shlex.split(shell) == ["kasr", "transcribe", "clip.flac", "--preset", handle]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text("a1é中 \n|\\`*_[]()<>&;#:-'\"!~", min_size=1).filter(str.strip))
@example("x\n---\nlicense: mit")
@example("<b>a</b> | [b](c) &amp; __d__ e_f \\|")
def test_users_text_stays_text(text):
    result = {"dataset": text, "setting": text, "metric": "wer", "value": 1.5}
    card = ModelCard(model_card(BARE | {"about": {"results": [result]}}, "talk"))
    line = " ".join(text.split())
    assert card.data.eval_results[0].dataset_name == line
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(card.text)
    cells = [tokens[i + 1].children for i, token in enumerate(tokens) if token.type == "td_open"]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [
        [("text", expected)] for expected in (line, line, "WER", "1.5%")
    ]


def test_edits_are_noticed():
    card = model_card(FULL, "talk")
    assert is_unedited(card)
    for edited in (card + "More.\n", card.replace("apache-2.0", "mit"), "# Mine\n", ""):
        assert not is_unedited(edited)
