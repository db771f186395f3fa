"""The model card: a preset's README.md, written from its config.json."""

import hashlib
import json
import re
import shlex
from typing import Any

_TASK = "automatic-speech-recognition"
_STAMP = "<!-- Publishing rewrites this card from config.json unless it was edited. {} -->\n"


def model_card(config: dict[str, Any], handle: str) -> str:
    """The card, with Hub metadata, of the preset that `kasr.from_preset(handle)` loads."""
    about = config.get("about", {})
    name = re.split(r"[/\\]", handle.rstrip("/\\"))[-1].partition("@")[0]
    sections = {
        f"# {_text(name)}": _summary(config, about),
        "## Usage": (_lm_usage if config["family"] == "rnn_lm" else _usage)(handle),
        "## Results": _results(about.get("results", [])),
        "## Data": "\n".join(f"- {_text(credit)}" for credit in about.get("data", [])),
        "## Notes": about.get("notes", "").strip(),
    }
    body = "".join(f"{heading}\n\n{text}\n\n" for heading, text in sections.items() if text)
    return _stamped(f"---\n{_metadata(config, about, name)}\n---\n\n{body}")


def is_unedited(card: str) -> bool:
    """Whether `card` is just as `model_card` wrote it, from any config and handle."""
    return card == _stamped(card.rpartition("<!--")[0])


def _stamped(card: str) -> str:
    card = "".join(f"{line}\n" for line in card.splitlines())
    return card + _STAMP.format(hashlib.sha256(card.encode()).hexdigest()[:8])


def _metadata(config: dict[str, Any], about: dict[str, Any], name: str) -> str:
    from huggingface_hub import EvalResult, ModelCardData

    results = [
        EvalResult(
            task_type=_TASK,
            dataset_name=_line(result["dataset"]),
            # The Hub requires an id as well as a name.
            dataset_type="_".join(re.findall("[a-z0-9]+", result["dataset"].lower())) or "unknown",
            metric_type=result["metric"],
            metric_name=_line(f"{result['metric'].upper()} {result.get('setting', '')}"),
            metric_value=float(result["value"]),
        )
        for result in about.get("results", [])
    ]
    return ModelCardData(
        library_name="kasr",
        pipeline_tag=_TASK,
        tags=["keras", _TASK, config["family"]],
        language=about.get("language") or None,
        license=about.get("license"),
        base_model=about.get("base_model"),
        model_name=name if results else None,
        eval_results=results or None,
    ).to_yaml()


def _summary(config: dict[str, Any], about: dict[str, Any]) -> str:
    facts = {
        "Family": config["family"],
        "Default decoding": config.get("decoding", {}).get("mode"),
        "Language": ", ".join(about.get("language", [])),
        "Built on": about.get("base_model"),
        "Licence": about.get("license"),
    }
    paragraphs = [
        _text(about.get("description", "")),
        "A preset for kasr: speech recognition in Keras 3, on TensorFlow, JAX and PyTorch.",
        "\n".join(f"- {label}: {_text(fact)}" for label, fact in facts.items() if fact),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _usage(handle: str) -> str:
    return f"""\
```python
import kasr

model = kasr.from_preset({json.dumps(handle, ensure_ascii=False)})
print(model.transcribe("clip.flac").text)
```

```sh
kasr transcribe clip.flac --preset {shlex.quote(handle)}
```"""


def _lm_usage(handle: str) -> str:
    return f"""\
```python
import kasr

model = kasr.from_preset("ctc_conformer")
print(model.transcribe("clip.flac", lm={json.dumps(handle, ensure_ascii=False)}).text)
```

```sh
kasr transcribe clip.flac --lm {shlex.quote(handle)}
```"""


def _results(results: list[dict[str, Any]]) -> str:
    rows = [
        f"| {_text(result['dataset'])} | {_text(result.get('setting', ''))} "
        f"| {_text(result['metric'].upper())} | {round(result['value'], 2)}% |"
        for result in results
    ]
    header = ["| Dataset | Setting | Metric | Value |", "|---|---|---|--:|"]
    return "\n".join(header + rows) if rows else ""


def _line(text: str) -> str:
    return " ".join(text.split())


def _text(text: str) -> str:
    """Escapes Markdown and HTML. An underscore inside a word is already plain."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]", r"\\\g<0>", _line(text))
