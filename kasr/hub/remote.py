"""Presets on the Hugging Face Hub: downloading and publishing."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kasr.errors import PresetError
from kasr.hub import catalogue
from kasr.hub.card import is_unedited, model_card
from kasr.hub.catalogue import CARD, CONFIG, NGRAMS, RECURRENT_LM, TOKENIZER, WEIGHTS
from kasr.hub.foreign import Checkpoint
from kasr.hub.weights import digest

SCHEME = "hf://"
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


def download_preset(handle: str) -> Path:
    """The cached folder of "hf://user/repo[@revision]", a preset or a known checkpoint."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    repo, _, revision = handle.removeprefix(SCHEME).partition("@")
    with _explained(f"Cannot download {handle}"):
        # The config comes first: it fixes the commit, and spares us an unknown model's weights.
        try:
            folder = Path(hf_hub_download(repo, CONFIG, revision=revision or None)).parent
        except RemoteEntryNotFoundError as error:
            raise _not_a_preset(handle, f"it has no {CONFIG}") from error
        checkpoint = Checkpoint.at(folder)
        config = {} if checkpoint else _read_config(folder, handle)
        for name in checkpoint.converter.FILES if checkpoint else (*_data_files(config), CARD):
            if try_to_load_from_cache(repo, name, revision=folder.name) is None:
                with suppress(RemoteEntryNotFoundError):
                    hf_hub_download(repo, name, revision=folder.name)
    if not checkpoint:
        _require_data(folder, config, handle)
    return folder


def download_file(repo: str, filename: str, revision: str, sha256: str) -> Path:
    """One pinned file, checked against its hash. A damaged cached copy is fetched again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    source = f"{filename} from {SCHEME}{repo}@{revision}"
    with _explained(f"Cannot read {source}"):
        cached = try_to_load_from_cache(repo, filename, revision=revision)
        if isinstance(cached, str) and digest(Path(cached)).hexdigest() == sha256:
            return Path(cached)
    damaged = isinstance(cached, str)
    action = "replace the damaged copy of" if damaged else "download"
    with _explained(f"Cannot {action} {source}"):
        path = Path(hf_hub_download(repo, filename, revision=revision, force_download=damaged))
    if (found := digest(path).hexdigest()) != sha256:
        raise PresetError(
            f"{source} has SHA-256 {found}, but the preset expects {sha256}. "
            "Try again; if this repeats, check HF_ENDPOINT and any proxy."
        )
    return path


def download_clip(repo: str, filename: str, revision: str) -> Path:
    """A recording to try a model on, which needs no hash."""
    from huggingface_hub import hf_hub_download

    with _explained(f"Cannot download {filename} from {SCHEME}{repo}@{revision}"):
        return Path(hf_hub_download(repo, filename, revision=revision))


def publish_folder(
    folder: str | os.PathLike[str], repo_id: str, *, private: bool = True, token: str | None = None
) -> str:
    """Uploads a preset in one commit, and returns the handle of that commit.

    `private` applies to a new repository; one that exists keeps its visibility. The card is
    rewritten to show the Hub handle, unless README.md was edited.
    """
    from huggingface_hub import CommitOperationAdd, HfApi

    folder, repo = Path(folder).expanduser(), repo_id.removeprefix(SCHEME)
    config = _read_config(folder, str(folder))
    _require_data(folder, config, str(folder))
    base = config.get("base", {}).get("preset")
    if base and not base.startswith(SCHEME) and base not in catalogue.folders():
        raise PresetError(
            f"{folder} needs the folder {base}, which others do not have. Load it, and publish "
            "the whole model with `push_to_hub`."
        )
    with _explained(f"Cannot publish to {SCHEME}{repo}", access="write"):
        api = HfApi(token=token)
        repo = api.create_repo(repo, private=private, exist_ok=True).repo_id
        operations = [CommitOperationAdd(name, folder / name) for name in _data_files(config)]
        operations.append(CommitOperationAdd(CARD, _card(folder, config, SCHEME + repo)))
        commit = api.create_commit(repo, operations, commit_message="Publish a kasr preset")
    return f"{SCHEME}{repo}@{commit.oid}"


def account(token: str | None = None) -> str:
    """The name of whoever is logged in."""
    from huggingface_hub import HfApi

    with _explained("Cannot find your Hub account", access="write"):
        return HfApi(token=token).whoami()["name"]


def _card(folder: Path, config: dict[str, Any], handle: str) -> bytes:
    card = folder / CARD
    if card.exists() and not is_unedited(card.read_text(encoding="utf-8")):
        return card.read_bytes()
    return model_card(config, handle).encode()


def _read_config(folder: Path, source: str) -> dict[str, Any]:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (OSError, ValueError) as error:
        raise _not_a_preset(source, f"its {CONFIG} cannot be read ({error})") from error
    if not isinstance(config, dict) or not {"format", "family"} <= config.keys():
        raise _not_a_preset(source, f'its {CONFIG} has no "format" and "family"')
    return config


def _data_files(config: dict[str, Any]) -> list[str]:
    own = [] if "checkpoint" in config else [TOKENIZER, WEIGHTS]
    lm = {"True": [NGRAMS], "recurrent": [RECURRENT_LM]}.get(str(config.get("language_model")), [])
    return [CONFIG, *own, *lm]


def _require_data(folder: Path, config: dict[str, Any], source: str) -> None:
    if absent := [name for name in _data_files(config) if not (folder / name).is_file()]:
        raise _not_a_preset(source, f"it has no {' or '.join(absent)}")


def _not_a_preset(source: str, reason: str) -> PresetError:
    return PresetError(
        f"{source} is not a kasr preset: {reason}. "
        "Presets are made by `save_to_preset`, `push_to_hub`, `kasr train` and `kasr convert`."
    )


@contextmanager
def _explained(failure: str, access: str = "read") -> Iterator[None]:
    try:
        yield
    except PresetError:
        raise
    except Exception as error:  # The client's errors share no narrower base.
        raise PresetError(f"{failure}: {_advice(error, access)}") from error


def _advice(error: BaseException, access: str) -> str:
    from httpx2 import TransportError
    from huggingface_hub import errors

    match error:
        case errors.HFValidationError():
            return f"that is not a repository name. Write {SCHEME}user/repo."
        case errors.LocalTokenNotFoundError():
            return f"there is no token. First {_LOG_IN}."
        case errors.GatedRepoError():
            return f"the repository is gated. Accept its terms on its Hub page, then {_LOG_IN}."
        case errors.RepositoryNotFoundError():
            return f"no such repository. Check the name; if it is private, {_LOG_IN}."
        case errors.RevisionNotFoundError():
            return "no such revision. Name a branch, a tag or a commit of that repository."
        case errors.RemoteEntryNotFoundError():
            return "no such file at that revision. Check the base in the preset's config.json."
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return f"the Hub refused the token. Get one with {access} access, then {_LOG_IN}."
        case errors.HfHubHTTPError():
            reason = error.server_message or "no reason given"
            later = " Try again later." if error.response.is_server_error else ""
            return f"the Hub answered {error.response.status_code} ({reason}).{later}"
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set, and this needs the network. Unset it and try again."
        case TransportError():
            return (
                f"the connection to the Hub failed ({error}). Check the network and try again; "
                "nothing half-transferred is used, and downloads work offline once complete."
            )
    # The client wraps most failures, sometimes twice.
    return _advice(error.__cause__, access) if error.__cause__ else str(error)
