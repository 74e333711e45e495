"""A user's file as conversations, with an account of every row that was left out."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from webui.data import columns
from webui.data.layouts import Conversation, to_conversation
from webui.data.records import BadRow, Record, read_records
from webui.data.text import read_text
from webui.i18n import Words
from webui.problems import Problem, error, warning
from webui.specs import DataOptions

SAMPLE = Path(__file__).with_name("sample.csv")
MAX_HELD_OUT_ROWS = 500
MAX_BAD_SHARE = 0.2
_ROWS_NAMED = 5


@dataclass
class Dataset:
    file: str
    encoding: str
    columns: tuple[str, str] | None  # question and answer; None for lists of messages
    rows: list[Conversation] = field(default_factory=list)
    rejects: list[tuple[int, BadRow]] = field(default_factory=list)

    def summary(self, words: Words) -> str:
        """How the file was understood, so that no guess is silent."""
        if self.columns:
            text = words("ui.data.table", rows=len(self.rows), prompt=self.columns[0], answer=self.columns[1])
        else:
            text = words("ui.data.chats", rows=len(self.rows))
        return text if self.encoding.startswith("utf") else f"{text} {words('ui.data.encoding', name=self.encoding)}"

    def warnings(self, limit: int | None = _ROWS_NAMED) -> list[Problem]:
        named = [
            warning(f"bad_row.{bad.reason}", file=self.file, line=line, **bad.params)
            for line, bad in self.rejects[:limit]
        ]
        total = warning("bad_row.total", count=len(self.rejects), left=len(self.rows), file=self.file)
        return [*named, total] if named else []


def _load(path: Path) -> tuple[list[Record], str]:
    text, encoding = read_text(path)
    return read_records(text, path.name, columns.is_heading), encoding


def _column_names(records: list[Record]) -> list[str]:
    """In the file's order and first spelling, without keys that only a stray row has."""
    rows = [record.value for record in records[:1000] if isinstance(record.value, dict)]
    counts = Counter(columns.normal(name) for row in rows for name in row)
    spelling: dict[str, str] = {}
    for name in (name for row in rows for name in row):
        spelling.setdefault(columns.normal(name), name)
    return [name for key, name in spelling.items() if counts[key] >= len(rows) / 10]


def column_names(path: Path) -> list[str]:
    return _column_names(_load(path)[0])


def read_dataset(options: DataOptions) -> Dataset:
    path = Path(options.data).expanduser()
    records, encoding = _load(path)
    if not records:
        raise error("no_rows.empty", file=path.name)
    names = _column_names(records)
    has_chats = not names or any(columns.normal(name) in columns.CHATS for name in names)
    chosen = None
    if options.prompt_column or options.answer_column or not has_chats:
        chosen = columns.choose(names, options.prompt_column, options.answer_column, path.name)
    dataset = Dataset(path.name, encoding, chosen)
    for record in records:
        try:
            if isinstance(record.value, BadRow):
                raise record.value
            dataset.rows.append(to_conversation(record.value, chosen, record.number))
        except BadRow as bad:
            dataset.rejects.append((record.number, bad.with_traceback(None)))
        except RecursionError:
            dataset.rejects.append((record.number, BadRow("json", cause="nested too deeply")))
    bad_count = len(dataset.rejects)
    if not dataset.rows or (bad_count > max(2, MAX_BAD_SHARE * len(records)) and not options.skip_bad_rows):
        key = "bad_row.many" if dataset.rows else "no_rows.all_bad"
        raise error(key, file=path.name, count=bad_count, total=len(records), first=dataset.warnings()[0])
    return dataset


def split(rows: list[Conversation], fraction: float, seed: int) -> tuple[list[Conversation], list[Conversation]]:
    """Training and held-out rows. Rows that ask the same stay on one side, or the held-out loss would flatter."""
    keys = [json.dumps([each["content"] for each in row.messages if each["role"] == "user"]) for row in rows]
    sizes = Counter(keys)
    order = list(sizes)
    random.Random(seed).shuffle(order)
    room = min(round(fraction * len(rows)), MAX_HELD_OUT_ROWS, len(rows) - 1)
    held_out = set()
    for key in order:
        if sizes[key] <= room:
            held_out.add(key)
            room -= sizes[key]
    return (
        [row for row, key in zip(rows, keys, strict=True) if key not in held_out],
        [row for row, key in zip(rows, keys, strict=True) if key in held_out],
    )
