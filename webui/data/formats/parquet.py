"""Parquet, a batch at a time."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow
from pyarrow.parquet import ParquetFile

from webui.core.problems import error
from webui.data.limits import MAX_DEPTH, MAX_ROW_CHARACTERS, MAX_UNPACKED_BYTES
from webui.data.records import Record

_BATCH_ROWS = 256


def read(stream: IO[bytes], file: str) -> Iterator[Record]:
    try:
        table = ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_UNPACKED_BYTES:
            raise error("too_large.unpacked", file=file, limit=MAX_UNPACKED_BYTES // 2**20)
        classes = _class_names(table.schema_arrow.metadata or {})
        rows = (row for batch in table.iter_batches(_BATCH_ROWS, use_threads=False) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            for column, names in classes.items():  # -1 stands for no label
                if isinstance(index := row.get(column), int):
                    row[column] = names[index] if 0 <= index < len(names) else None
            if sum(len(cell) for cell in row.values() if isinstance(cell, str)) > MAX_ROW_CHARACTERS:
                raise error("too_large.row", file=file, line=number, limit=MAX_ROW_CHARACTERS)
            yield Record(number, {name: _as_json(cell) for name, cell in row.items() if not name.startswith("__index")})
    except (pyarrow.ArrowException, OSError, ValueError) as cause:
        raise error("unreadable_data.damaged", file=file, cause=str(cause)[:200]) from cause


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """The hub stores a label as a number, and its name here. The name is what a model should say."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}
    return {}


def _as_json(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"nested over {MAX_DEPTH} deep")
    if isinstance(value, dict):  # a struct has every field that any row has, and nulls for those that this one lacks
        inner = {key: each if key == "bytes" else _as_json(each, depth + 1) for key, each in value.items()}
        return {key: each for key, each in inner.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_as_json(each, depth + 1) for each in value]
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bytes):
        return value.decode("utf-8", "tuneproof-mark")
    return value if value is None or isinstance(value, str | int) else str(value)
