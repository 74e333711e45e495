"""The API keys of other people's servers, such as a teacher's or a judge's. Each goes to its own server alone."""

import json
import os
from urllib.parse import urlsplit

from webui.core.workspace import Workspace, read_json, write_text

SERVER_KEYS_FILE = "server-keys.json"


def _server_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def server_key(url: str, variable: str, workspace: Workspace) -> str | None:
    """Returns the key that is saved for this server, or else the variable's, which is meant for any server."""
    return read_json(workspace.root / SERVER_KEYS_FILE).get(_server_of(url)) or os.environ.get(variable)


def servers_with_keys(workspace: Workspace) -> list[str]:
    return sorted(read_json(workspace.root / SERVER_KEYS_FILE))


def save_server_key(url: str, key: str, workspace: Workspace) -> None:
    """An empty key deletes the saved one."""
    file = workspace.root / SERVER_KEYS_FILE
    keys = read_json(file) | {_server_of(url): key}
    write_text(file, json.dumps({server: key for server, key in keys.items() if key}), mode=0o600)
