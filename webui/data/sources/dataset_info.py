"""An entry of LLaMA-Factory's dataset_info.json: where its rows are, and what it calls their parts."""

import json
from typing import Any

from pydantic import BaseModel, TypeAdapter

from webui.data.sources.trees import FileTree

NAME = "dataset_info.json"
_MAX_BYTES = 2**20
# From an entry's word for a column or a role to the name that Alpaca or ShareGPT gives it.
_ALPACA_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output"}
_SHAREGPT_COLUMNS = {"messages": "conversations"}
_ROLE_TAGS = {
    "user_tag": "human",
    "assistant_tag": "gpt",
    "observation_tag": "observation",
    "function_tag": "function_call",
    "system_tag": "system",
}


class DatasetEntry(BaseModel):
    file_name: str | None = None
    hf_hub_url: str | None = None
    formatting: str = "alpaca"
    subset: str | None = None
    folder: str | None = None
    columns: dict[str, str | None] = {}
    tags: dict[str, str | None] = {}

    def _columns_by_meaning(self) -> dict[str, str | None]:
        defaults = _ALPACA_COLUMNS if self.formatting == "alpaca" else _SHAREGPT_COLUMNS
        return {**defaults, **self.columns}

    def unlisted(self, row: dict[str, Any]) -> dict[str, Any]:
        """Returns the fields of the row that the entry leaves out."""
        listed = self._columns_by_meaning().values()
        return {column: value for column, value in row.items() if column not in listed}

    def rename(self, row: dict[str, Any]) -> dict[str, Any]:
        """Returns the fields that the entry lists, under names that the layouts know."""
        is_alpaca = self.formatting == "alpaca"
        renamed = {}
        for meaning, column in self._columns_by_meaning().items():
            if column in row:
                renamed[_ALPACA_COLUMNS.get(meaning, meaning)] = row[column]

        names_no_answer = "prompt" in self.columns and "response" not in self.columns
        if is_alpaca and names_no_answer and renamed.keys() == {"instruction"}:
            return {"text": renamed["instruction"]}
        if isinstance(renamed.get("messages"), list):
            renamed["messages"] = [self._rename_turn(turn) for turn in renamed["messages"]]
        for side in renamed.keys() & {"chosen", "rejected"}:
            renamed[side] = self._rename_turn(renamed[side])
        return renamed

    def _rename_turn(self, turn: Any) -> Any:
        role_key = self.tags.get("role_tag") or "from"
        content_key = self.tags.get("content_tag") or "value"
        if not isinstance(turn, dict) or role_key not in turn:
            return turn
        known_roles = {self.tags.get(tag): role for tag, role in _ROLE_TAGS.items()}
        written_role = turn[role_key]
        others = {key: value for key, value in turn.items() if key not in (role_key, content_key)}
        return others | {"role": known_roles.get(str(written_role), written_role), "content": turn.get(content_key)}


_ENTRIES = TypeAdapter(dict[str, DatasetEntry])


def read_entries(tree: FileTree, name: str) -> dict[str, DatasetEntry]:
    """Returns the entries that say where their rows are, or none if the file is no dataset_info.json."""
    size = tree.size(name)
    if not size or size > _MAX_BYTES:
        return {}
    with tree.open(name) as stream:
        try:
            entries = _ENTRIES.validate_python(json.load(stream))
        except (ValueError, RecursionError):
            return {}
    return {key: entry for key, entry in entries.items() if entry.file_name or entry.hf_hub_url}
