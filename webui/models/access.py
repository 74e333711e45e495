"""Where models come from, and with which token: the workspace's settings, unless a variable says otherwise."""

import os
from dataclasses import dataclass, field

from webui.specs import HubOptions
from webui.workspace import Workspace, write_text

_TOKEN_FILE = "hub-token"


@dataclass(frozen=True)
class Access:
    source: str = "huggingface"
    mirror: str | None = None
    token: str | None = field(default=None, repr=False)  # without one, the hub's client uses `hf auth login`'s

    @classmethod
    def of(cls, workspace: Workspace) -> "Access":
        stored, file = HubOptions.model_validate(workspace.setting("hub") or {}), workspace.root / _TOKEN_FILE
        offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
        return cls(
            "offline" if offline else os.environ.get("TUNEPROOF_HUB") or stored.source,
            os.environ.get("HF_ENDPOINT") or stored.mirror,
            os.environ.get("HF_TOKEN") or (file.read_text("utf-8") if file.exists() else None),
        )


def remember(workspace: Workspace, options: HubOptions, token: str | None) -> None:
    """A token of None stays as it is, and an empty one is forgotten."""
    workspace.remember("hub", options.model_dump())
    if token:
        write_text(workspace.root / _TOKEN_FILE, token, mode=0o600)
    elif token is not None:
        (workspace.root / _TOKEN_FILE).unlink(missing_ok=True)
