"""The rows that a parsed JSON value holds: itself, the items of a list, or a table as pandas writes it."""

from typing import Any

from webui.data.limits import MAX_DEPTH

WRAPPER_KEYS = ("data", "rows", "records", "items", "examples", "train")  # as in {"data": [...]}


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


def rows_in(value: Any) -> list[Any]:
    """Returns the rows that the value holds, or else the value as the only row."""
    if isinstance(value, list):
        are_messages = all(isinstance(item, dict) and "role" in item for item in value)
        return [{"messages": value}] if value and are_messages else value
    if not isinstance(value, dict):
        return [value]
    if not any(isinstance(item, str) for item in value.values()):
        rows = _data_frame_rows(value)
        if rows:
            return rows
    for key in WRAPPER_KEYS:
        if _is_list_of(value.get(key), dict):
            return rows_in(value[key])
    return [value]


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
