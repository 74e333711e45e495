"""Replies that were corrected or preferred in Chat, as a data file. It serves supervised and preference training."""

import fcntl
import json
from pathlib import Path

from webui.data.layouts import Message
from webui.workspace import Workspace, write_text


def add(workspace: Workspace, name: str, prompt: list[Message], better: str, worse: str) -> tuple[Path, int]:
    """Returns the file and its rows. A second answer to the same prompt replaces the first."""
    context = [
        each | {"weight": 0} if each["role"] == "assistant" else each for each in prompt
    ]  # nobody vouched for those
    row = {"messages": [*context, {"role": "assistant", "content": better}]}
    path = workspace.datasets / "chat" / f"{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.with_name(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        same = json.dumps({"messages": context}, ensure_ascii=False)[:-2] + ', {"role": "assistant"'
        lines = path.read_text("utf-8").split("\n") if path.exists() else []
        kept = [
            line
            for line in lines
            if line and not (line.startswith(same) and line.count('{"role": ') == len(context) + 1)
        ]
        kept.append(
            json.dumps(row | ({"rejected": worse} if worse.strip() and worse != better else {}), ensure_ascii=False)
        )
        write_text(path, "\n".join(kept) + "\n")
    return path, len(kept)


def saved(workspace: Workspace) -> list[Path]:
    """These and the uploads, newest first."""
    files = (each for each in workspace.datasets.glob("*/*") if each.is_file() and not each.name.startswith("."))
    return sorted(files, key=lambda each: -each.stat().st_mtime)
