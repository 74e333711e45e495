"""Where models and datasets come from, with which token, and why the hub refused.

The choices are the workspace's settings, unless a variable says otherwise.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import httpx
import httpx2
from huggingface_hub import constants
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)

from webui.core.fields import Options, Url, option
from webui.core.workspace import Workspace, write_text

TOKEN_FILE = "hub-token"
_HUB = "https://huggingface.co"
HUB_ERRORS = (HfHubHTTPError, EntryNotFoundError, httpx.HTTPError, httpx2.HTTPError)


class HubOptions(Options):
    source: Literal["huggingface", "modelscope", "offline"] = option(
        "huggingface", "Download models from", "Offline uses only what is on this machine."
    )
    mirror: Url | None = option(
        None, "Mirror", "The address of a Hugging Face mirror. It is sent your token too.", holds="host", blank="none"
    )


@dataclass(frozen=True)
class Access:
    source: str = "huggingface"
    mirror: str | None = None
    token: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, workspace: Workspace) -> "Access":
        stored = HubOptions.model_validate(workspace.setting("hub") or {})
        source = os.environ.get("TUNEPROOF_HUB") or stored.source
        if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
            source = "offline"
        mirror = os.environ.get("HF_ENDPOINT") or stored.mirror
        token = os.environ.get("HF_TOKEN") or _stored_token(workspace)
        return cls(source, mirror, token)

    @property
    def download_token(self) -> str | bool | None:
        return self._token_for(self.mirror)

    @property
    def upload_token(self) -> str | bool | None:
        return self._token_for(constants.ENDPOINT)

    def _token_for(self, endpoint: str | None) -> str | bool | None:
        """Given None, the hub's client sends the token of `hf auth login`, which is meant for the hub alone."""
        is_hub = endpoint is None or endpoint.rstrip("/") == _HUB
        return self.token or (None if is_hub else False)


def _stored_token(workspace: Workspace) -> str | None:
    file = workspace.root / TOKEN_FILE
    return file.read_text("utf-8") if file.exists() else None


def remember(workspace: Workspace, options: HubOptions, token: str | None) -> None:
    """Stores the hub's settings. Without a token, the stored one stays."""
    workspace.remember("hub", options.model_dump())
    if token:
        write_text(workspace.root / TOKEN_FILE, token, mode=0o600)


def forget_token(workspace: Workspace) -> None:
    (workspace.root / TOKEN_FILE).unlink(missing_ok=True)


def token_origin(workspace: Workspace) -> Literal["variable", "saved", "none"]:
    if os.environ.get("HF_TOKEN"):
        return "variable"
    return "saved" if _stored_token(workspace) else "none"


def own_cache() -> Path:
    """Returns the folder for what Tuneproof adds to the hub's cache."""
    return Path(constants.HF_HUB_CACHE) / "tuneproof"


def failure_cause(failure: BaseException) -> Literal["token", "gated", "unknown", "network"]:
    """Names the cause of one of HUB_ERRORS."""
    if isinstance(failure, LocalEntryNotFoundError) and failure.__cause__:  # the client's wrapper for most answers
        failure = failure.__cause__
    if not isinstance(failure, HfHubHTTPError):
        return "network"
    status = failure.response.status_code
    has_token = "authorization" in failure.response.request.headers
    # Without a token, 401 is the answer for any private, gated or missing repository. A good token gets 403 or 404.
    if has_token and status == 401:
        return "token"
    if isinstance(failure, GatedRepoError):
        return "gated"
    if isinstance(failure, RepositoryNotFoundError):
        return "unknown"
    is_hubs_own_answer = "x-error-message" in failure.response.headers  # a proxy's or a mirror's 403 has none
    if has_token and status == 403 and is_hubs_own_answer:
        return "token"
    return "network"
