"""An entry of LLaMA-Factory's dataset_info.json: where its rows are, and what it calls their parts."""

import json
from typing import Any

from pydantic import BaseModel, TypeAdapter

from webui.data.trees import Tree

NAME = "dataset_info.json"
_MOST_BYTES = 2**20
_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output"}  # as Alpaca calls them
_ROLES = {"user": "human", "assistant": "gpt", "observation": "observation", "function": "function_call"}


class Entry(BaseModel):
    file_name: str | None = None
    hf_hub_url: str | None = None
    formatting: str = "alpaca"
    subset: str | None = None
    folder: str | None = None
    columns: dict[str, str | None] = {}
    tags: dict[str, str | None] = {}

    def rename(self, row: dict[str, Any]) -> dict[str, Any]:
        """The row under the names that need no entry. A column that the entry leaves out is not used."""
        is_chat = self.formatting != "alpaca"
        columns = ({"messages": "conversations"} if is_chat else _COLUMNS) | self.columns
        named = {_COLUMNS.get(ours, ours): row[theirs] for ours, theirs in columns.items() if theirs in row}
        if not is_chat and "response" not in self.columns and {*named} == {"instruction"} and "prompt" in self.columns:
            return {"text": named["instruction"]}
        if isinstance(named.get("messages"), list):
            named["messages"] = [self._turn(each) for each in named["messages"]]
        return named | ({"chosen": self._turn(named["chosen"])} if "chosen" in named else {})

    def _turn(self, turn: Any) -> Any:
        role, content = self.tags.get("role_tag") or "from", self.tags.get("content_tag") or "value"
        if not isinstance(turn, dict) or role not in turn:
            return turn
        roles = {self.tags.get(f"{tag}_tag"): ours for tag, ours in (_ROLES | {"system": "system"}).items()}
        return turn | {"role": roles.get(str(turn[role]), turn[role]), "content": turn.get(content)}


_ENTRIES = TypeAdapter(dict[str, Entry])


def read_entries(tree: Tree, name: str) -> dict[str, Entry]:
    """Empty if the file is anything else."""
    if not 0 < (tree.size(name) or 0) <= _MOST_BYTES:
        return {}
    with tree.open(name) as stream:
        try:
            entries = _ENTRIES.validate_python(json.load(stream))
        except (ValueError, RecursionError):
            return {}
    return {key: each for key, each in entries.items() if each.file_name or each.hf_hub_url}
