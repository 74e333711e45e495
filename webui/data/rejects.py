"""The rows that were left out, and the spreadsheet that lists them."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webui.core.i18n import Words
from webui.core.problems import Problem, warning
from webui.data.records import BadRow, Line

# In a training's folder: the rows that the file rules out, and those that the model does.
REJECTS_FILE, UNUSABLE_FILE = "rejects.jsonl", "unusable.jsonl"
_CELL_CHARACTERS = 32_000  # Excel's limit is 32,767


@dataclass
class Reject:
    file: str
    line: Line
    reason: str
    params: dict[str, Any]
    row: str

    @classmethod
    def of(cls, file: str, line: Line, bad: BadRow, row: str) -> "Reject":
        params = {name: _whole(value) if isinstance(value, str) else value for name, value in bad.params.items()}
        return cls(file, line, bad.reason, params, _whole(row[:_CELL_CHARACTERS]))

    def problem(self) -> Problem:
        return warning(f"bad_row.{self.reason}", file=self.file, line=self.line, **self.params)


def _whole(text: str) -> str:
    """Without halves of characters, which no file can hold."""
    return text.encode("utf-8", "replace").decode()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def csv_row(cells: Iterable[object]) -> str:
    csv.writer(text := io.StringIO()).writerow(_as_text(str(each)[:_CELL_CHARACTERS]) for each in cells)
    return text.getvalue()


def csv_header(words: Words) -> str:
    # Without the byte-order mark, Excel garbles Chinese.
    return "\ufeff" + csv_row(words(f"ui.rejects.{name}") for name in ("file", "line", "reason", "row"))


def csv_line(reject: Reject, words: Words) -> str:
    return csv_row([reject.file, reject.line, reject.problem().message(words), reject.row])


def of_job(folder: Path) -> Iterator[Reject]:
    for path in (folder / REJECTS_FILE, folder / UNUSABLE_FILE):
        if path.exists():
            with path.open("rb") as lines:
                yield from (Reject(**json.loads(line)) for line in lines if line.endswith(b"\n"))
