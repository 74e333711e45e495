"""Replies that were corrected or preferred in Chat, as a data file. It serves supervised and preference training."""

import fcntl
import json
from contextlib import suppress
from pathlib import Path

from webui.core.fields import Name, Options, option
from webui.core.workspace import Workspace, write_text
from webui.data.layouts import Message


class CorrectionOptions(Options):
    dataset: Name = option(..., "Dataset", "The file that corrected replies are added to.", holds="text")


def _prompt_of(line: str) -> object:
    with suppress(ValueError, LookupError, TypeError):  # a line that was edited by hand stays as it is
        return json.loads(line)["messages"][:-1]
    return None


def add(workspace: Workspace, name: str, prompt: list[Message], better: str, worse: str) -> tuple[Path, int]:
    """Returns the file and its rows. A second answer to the same prompt replaces the first."""
    # Nobody vouched for the earlier replies.
    context = [each | {"weight": 0} if each["role"] == "assistant" else each for each in prompt]
    row: dict[str, object] = {"messages": [*context, {"role": "assistant", "content": better}]}
    if worse.strip() and worse != better:
        row["rejected"] = worse
    path = workspace.datasets / "chat" / f"{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.with_name(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
        kept = [line for line in lines if line and _prompt_of(line) != context]
        write_text(path, "\n".join([*kept, json.dumps(row, ensure_ascii=False), ""]))
    return path, len(kept) + 1


def saved(workspace: Workspace) -> list[Path]:
    """These and the uploads, newest first."""
    files = (each for each in workspace.datasets.glob("*/*") if each.is_file() and not each.name.startswith("."))
    return sorted(files, key=lambda each: -each.stat().st_mtime)
