"""The rows that a parsed JSON value holds: itself, the items of a list, or a table as pandas writes it."""

from typing import Any, NamedTuple

from webui.data import columns
from webui.data.limits import MAX_DEPTH

WRAPPER_KEYS = ("data", "rows", "records", "items", "examples", "train")  # as in {"data": [...]}
_GROUP_KEYS = ("paragraphs", "qas")  # SQuAD groups questions by their paragraph, and paragraphs by their article
_CONTENT_NAMES = set(columns.CHATS).union(*columns.PROMPTS[:1], *columns.ANSWERS[:1], {"input", "text"})


class Unwrapped(NamedTuple):
    rows: list[Any]
    wrapper: dict[str, Any]  # the fields that stood beside the list of rows


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    return True


def unwrap(value: Any, is_whole_file: bool) -> Unwrapped:
    """Returns the rows that the value holds, or else the value as the only row.

    One row among many may have the shape of a table, as {"tokens": [...], "tags": [...]} has. So only a value that is
    the whole file counts as one.
    """
    if isinstance(value, list):
        return Unwrapped(_rows_in_list(value, is_whole_file), {})
    if not isinstance(value, dict):
        return Unwrapped([value], {})
    if (
        is_whole_file
        and not any(isinstance(item, str) for item in value.values())
        and (rows := _data_frame_rows(value))
    ):
        return Unwrapped(rows, {})
    for key in WRAPPER_KEYS:
        if _is_list_of(value.get(key), dict) and (value[key] or is_whole_file):
            others = {other: item for other, item in value.items() if other != key}
            is_a_row_itself = any(columns.normal(other) in _CONTENT_NAMES for other in others)
            if not is_a_row_itself:
                return Unwrapped(_rows_in_list(value[key], is_whole_file), others)
    return Unwrapped(_ungrouped(value), {})


def _rows_in_list(items: list[Any], is_whole_file: bool) -> list[Any]:
    if items and _is_list_of(items, dict) and all("role" in item for item in items):
        are_messages = all("content" in item or "parts" in item or "tool_calls" in item for item in items)
        if are_messages:
            return [{"messages": items}]
    if items and _is_column(items) and not any(isinstance(item, list) for item in items):
        if is_whole_file:
            return [{"1": item} for item in items]
        return [{str(number): item for number, item in enumerate(items, 1)}]
    return [row for item in items for row in _rows_in_item(item)]


def _rows_in_item(item: Any) -> list[Any]:
    if isinstance(item, list):
        return _rows_in_list(item, is_whole_file=False)
    return _ungrouped(item) if isinstance(item, dict) else [item]


def _ungrouped(row: dict[str, Any]) -> list[Any]:
    """Returns a row for each question of a group, with the group's own fields in it."""
    for key in _GROUP_KEYS:
        members = row.get(key)
        if members and _is_list_of(members, dict) and (key == "qas" or all("qas" in member for member in members)):
            shared = {other: value for other, value in row.items() if other != key}
            return [question for member in members for question in _ungrouped(_merged(shared, member))]
    return [row]


def _merged(group: dict[str, Any], member: dict[str, Any]) -> dict[str, Any]:
    return {f"group {key}" if key in member else key: value for key, value in group.items()} | member


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _data_frame_rows(value: dict[str, Any]) -> list[Any]:
    """Returns the rows of a table in one of pandas' orientations, or none if the value is no such table."""
    # "split": {"columns": ["q", "a"], "data": [["Q", "A"]]}
    if isinstance(value.get("columns"), list) and _is_list_of(value.get("data"), list):
        names = [str(name) for name in value["columns"]]
        return [dict(zip(names, cells, strict=False)) for cells in value["data"]]

    parts = list(value.values())
    if parts and _is_list_of(parts, dict):
        # "index": {"0": {"q": "Q", "a": "A"}}
        if _has_row_numbers(value):
            return parts
        # "columns": {"q": {"0": "Q"}, "a": {"0": "A"}}
        if all(map(_has_row_numbers, parts)):
            row_numbers = parts[0].keys()
            return [{name: column.get(number) for name, column in value.items()} for number in row_numbers]

    # "list": {"q": ["Q"], "a": ["A"]}
    if len(parts) > 1 and all(map(_is_column, parts)):
        lengths = {len(column) for column in parts}
        if len(lengths) == 1:
            return [dict(zip(value, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return []


def _has_row_numbers(value: dict[str, Any]) -> bool:
    return all(key.isdigit() for key in value)


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(cell, dict) for cell in value)
