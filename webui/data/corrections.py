"""Replies that were corrected or preferred in Chat, as a data file. It serves supervised and preference training."""

import fcntl
import json
from pathlib import Path

from webui.core.fields import Name, Options, option
from webui.core.problems import error
from webui.core.workspace import Workspace, write_text
from webui.data.conversation import Message, as_context
from webui.data.report.notes import excerpt


class CorrectionOptions(Options):
    dataset: Name = option(..., "Dataset", "The file that corrected replies are added to.", holds="text")


def add(
    workspace: Workspace, name: str, prompt: list[Message], better: str, worse: str, is_pick: bool = False
) -> tuple[Path, int]:
    """Adds a row, and returns the file and its number of rows. A second answer to a prompt replaces the first.

    A pick between two replies replaces only one of those two, and so never an answer that the user wrote.
    """
    # Nobody vouched for the earlier replies, so they carry no loss.
    context = as_context(prompt)
    row: dict[str, object] = {"messages": [*context, {"role": "assistant", "content": better}]}
    if worse.strip() and worse != better:
        row["rejected"] = worse

    path = workspace.datasets / "chat" / f"{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.with_name(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        old_lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
        lines = []
        for line in filter(None, old_lines):
            old_prompt, old_answer = _exchange_in(line)
            if old_prompt != context:
                lines.append(line)
            elif is_pick and old_answer not in (better, worse):
                raise error("no_rows.answered", file=path.name, answer=excerpt(old_answer))
        lines.append(json.dumps(row, ensure_ascii=False))
        write_text(path, "\n".join(lines) + "\n")
    return path, len(lines)


def _exchange_in(line: str) -> tuple[object, object]:
    try:
        *prompt, answer = json.loads(line)["messages"]
        return prompt, answer["content"]
    except (ValueError, LookupError, TypeError):  # a line that was edited by hand stays as it is
        return None, None


def saved(workspace: Workspace) -> list[Path]:
    """Returns the files of corrections and the uploaded files, newest first."""
    files = [path for path in workspace.datasets.glob("*/*") if path.is_file() and not path.name.startswith(".")]
    files = [file for file in files if file.suffix != ".py"]  # those are rewards
    return sorted(files, key=lambda path: path.stat().st_mtime, reverse=True)
