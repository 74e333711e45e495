"""Parquet, a batch at a time."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow
from pyarrow.parquet import ParquetFile

from webui.core.problems import error
from webui.data.limits import MAX_DEPTH, MAX_ROW_CHARACTERS, MAX_UNPACKED_BYTES, MEGABYTE
from webui.data.records import Cell, Record
from webui.data.text import MARK_UNDECODABLE

_BATCH_ROWS = 256
_PANDAS_INDEX = "__index"  # how the columns begin in which pandas stores its index


def read(stream: IO[bytes], file: str, keeps_table: bool) -> Iterator[Record]:
    try:
        table = ParquetFile(stream, buffer_size=MEGABYTE, pre_buffer=False)
        _check_unpacked_size(table, file)
        class_names = _class_names(table.schema_arrow.metadata or {})
        types = {column.name: column.type for column in table.schema_arrow}
        for number, row in enumerate(_rows(table), 1):
            stored = {name: Cell(value, arrow_type=types[name]) for name, value in row.items()} if keeps_table else None
            _name_labels(row, class_names)
            characters = sum(len(cell) for cell in row.values() if isinstance(cell, str))
            if characters > MAX_ROW_CHARACTERS:
                raise error("too_large.row", file=file, line=number, limit=MAX_ROW_CHARACTERS)
            cells = {name: _as_json(cell) for name, cell in row.items() if not name.startswith(_PANDAS_INDEX)}
            yield Record(number, cells, cells=stored)
    except (pyarrow.ArrowException, OSError, ValueError) as cause:
        raise error("unreadable_data.damaged", file=file, cause=str(cause)[:200]) from cause


def _check_unpacked_size(table: ParquetFile, file: str) -> None:
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    if sum(group.total_byte_size for group in groups) > MAX_UNPACKED_BYTES:
        raise error("too_large.unpacked", file=file, limit=MAX_UNPACKED_BYTES // MEGABYTE)


def _rows(table: ParquetFile) -> Iterator[dict[str, Any]]:
    for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
        yield from batch.to_pylist()


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Returns the names of each label column's classes, which the hub's datasets keep in the file's metadata."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column: feature["names"]
            for column, feature in features.items()
            if isinstance(feature, dict) and "names" in feature
        }
    return {}


def _name_labels(row: dict[str, Any], class_names: dict[str, list[str]]) -> None:
    """Replaces each label's number by its name, which is what a model should say."""
    for column, names in class_names.items():
        index = row.get(column)
        if isinstance(index, int):
            row[column] = names[index] if 0 <= index < len(names) else None  # -1 stands for no label


def _as_json(value: Any, depth: int = 0) -> Any:
    """Returns the value in JSON's types, except for an image's "bytes"."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested over {MAX_DEPTH} deep")
    if isinstance(value, dict):  # a struct has every field that any row has, and nulls for those that this one lacks
        fields = {key: item if key == "bytes" else _as_json(item, depth + 1) for key, item in value.items()}
        return {key: item for key, item in fields.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bytes):
        return value.decode("utf-8", MARK_UNDECODABLE)
    if value is None or isinstance(value, str | int):
        return value
    return str(value)
