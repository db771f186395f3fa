"""WeNet in PyTorch as a contender: `python -m tools.speed.wenet_peer TASK EXPERIMENT ...`."""

import shutil
import sys
from pathlib import Path

import torch
import yaml
from wenet.dataset.processor import compute_fbank
from wenet.utils.init_model import init_speech_model

from kasr.training.manifest import read_manifest
from tools.speed import common

_TOKENS_A_FRAME = 3.3 / 25


def build(experiment: str) -> torch.nn.Module:
    recipe = yaml.safe_load(Path(experiment, "train.yaml").read_bytes())
    recipe["tokenizer_conf"] = {"special_tokens": None}
    return init_speech_model(None, recipe)[0].eval()


def load(experiment: str) -> torch.nn.Module:
    model = build(experiment)
    model.load_state_dict(torch.load(Path(experiment, "final.pt"), weights_only=True))
    return model


def features(samples: object) -> tuple[torch.Tensor, torch.Tensor]:
    clip = {"key": "", "sample_rate": 16_000, "wav": torch.as_tensor(samples)[None]}
    bins = compute_fbank(clip, 80)["feat"]
    return bins[None], torch.tensor([len(bins)])


@torch.no_grad()
def seed(experiment: str, manifest: str, folder: str) -> None:
    """The same architecture with random weights, as sure and as talkative as a real one."""
    shutil.copytree(experiment, folder, ignore=shutil.ignore_patterns("*.pt", "*cmvn"))
    recipe = yaml.safe_load((path := Path(folder, "train.yaml")).read_bytes())
    path.write_text(yaml.safe_dump({k: v for k, v in recipe.items() if "cmvn" not in k}))
    torch.manual_seed(0)
    model, rows = build(folder), read_manifest(manifest)[:100]
    encoded, head = (
        torch.cat([model.encoder(*features(row.read()))[0][0] for row in rows]),
        model.ctc.ctc_lo,
    )
    head.weight *= 12 / head(encoded).std(dim=0).mean()
    head.bias -= head(encoded).mean(dim=0)
    logits = head(encoded)
    best, tokens = logits[:, 1:].max(dim=1)
    leads = best - logits[:, 0]

    def miss(bias: torch.Tensor) -> float:
        """Counted in the text, since a token that lasts several frames is written once."""
        written = torch.where(leads > bias, tokens + 1, 0).unique_consecutive().count_nonzero()
        return abs(written / len(tokens) - _TOKENS_A_FRAME)

    head.bias[0] += min(leads.quantile(torch.linspace(0, 1, 500)), key=miss)
    torch.save(model.state_dict(), Path(folder, "final.pt"))
    print("{}")


@torch.inference_mode()
def transcribe(experiment: str, manifest: str, precision: str, chunk_ms: str) -> None:
    model, chunk = load(experiment), int(chunk_ms) // 40
    if precision == "int8":
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    options = {"ctc_weight": 0.3, "reverse_weight": 0.5, "simulate_streaming": chunk > 0}

    def text(samples: object) -> str:
        found = model.decode(
            ["attention_rescoring"], *features(samples), 10, chunk or -1, **options
        )
        return " ".join(map(str, found["attention_rescoring"][0].tokens))

    common.report_throughput(manifest, lambda rows: [text(row.read()) for row in rows])


def train(experiment: str) -> None:
    model, rows = load(experiment).train(), common.BATCH_ROWS
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    clips = [features(0.1 * torch.randn(common.BATCH_SAMPLES)) for _ in range(rows)]
    batch = dict(
        zip(("feats", "feats_lengths"), map(torch.cat, zip(*clips, strict=True)), strict=True)
    )
    batch["target"] = torch.randint(3, 100, (rows, common.BATCH_TOKENS))
    batch |= {
        "target_lengths": torch.full((rows,), common.BATCH_TOKENS),
        "langs": None,
        "tasks": None,
    }

    def step() -> None:
        optimizer.zero_grad()
        model(batch, "cpu")["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()

    common.report_steps(step)


if __name__ == "__main__":
    torch.set_num_threads(common.CORES)
    {"seed": seed, "transcribe": transcribe, "train": train}[sys.argv[1]](*sys.argv[2:])
