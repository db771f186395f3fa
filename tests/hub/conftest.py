import os
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from tests.compiling import quick_compilation  # noqa: F401
from tests.hub.local_hub import WRITE_TOKEN, LocalHub


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A `LocalHub` with an empty cache, logged in as "ada", for this process and its children."""
    home = tmp_path_factory.mktemp("hf_home")
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    with LocalHub() as server:
        settings = {
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_XET": True,  # The local Hub speaks LFS.
        }
        # The client reads its environment once, on import.
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(constants, name, value)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_STORED_TOKENS_PATH", str(home / "stored_tokens"))
        monkeypatch.setattr("huggingface_hub.utils._auth._PROFILE", None)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        # Retries still happen, without the pauses between them.
        impatient = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
        monkeypatch.setattr("huggingface_hub.file_download.time", impatient)
        monkeypatch.setattr("huggingface_hub.utils._http.time", impatient)
        yield server
