"""Links to the rows that some data leaves out. A link names no path, so it can't be bent to another file."""

import hashlib
import re
from contextlib import suppress

from webui.core.workspace import Workspace, after_move, write_text
from webui.data.options import DataOptions

_FOLDER = "reject-links"
_TOKEN_CHARACTERS = 24


def make_token(options: DataOptions, workspace: Workspace) -> str:
    """Keeps the options in the workspace, so that the link outlives a restart, and returns the token for them."""
    text = options.model_dump_json(include=set(DataOptions.model_fields))
    token = hashlib.sha256(text.encode()).hexdigest()[:_TOKEN_CHARACTERS]
    file = workspace.root / _FOLDER / f"{token}.json"
    with suppress(OSError):  # on a full disk, the data's summary is still worth showing
        file.parent.mkdir(exist_ok=True)
        write_text(file, text, lasting=False)
    return token


def options_for(token: str, workspace: Workspace) -> DataOptions | None:
    file = workspace.root / _FOLDER / f"{token}.json"
    if not re.fullmatch(f"[0-9a-f]{{{_TOKEN_CHARACTERS}}}", token) or not file.exists():
        return None
    options = DataOptions.model_validate_json(file.read_bytes())
    return options.changed(data=after_move(options.data, workspace.root))
