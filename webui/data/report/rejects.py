"""The rows that were left out, and the spreadsheet that lists them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webui.core.i18n import Translator
from webui.core.problems import Problem, warning
from webui.data.records import BadRow, Line
from webui.data.text import BYTE_ORDER_MARK, without_surrogates

# Both are in a training job's folder.
REJECTS_FILE = "rejects.jsonl"  # the rows that are bad for any model
UNUSABLE_FILE = "unusable.jsonl"  # the rows that this model can't be trained on
_CELL_CHARACTERS = 32_000  # Excel's limit is 32,767
_NEGATIVE_NUMBER = re.compile(r"-[$€£¥]?\d[\d,]*(\.\d+)?([eE][+-]?\d+|%)?", re.ASCII)


@dataclass
class Reject:
    file: str
    line: Line
    reason: str
    params: dict[str, Any]
    row: str

    @classmethod
    def of(cls, file: str, line: Line, bad: BadRow, row: str) -> "Reject":
        params = {
            name: without_surrogates(value) if isinstance(value, str) else value for name, value in bad.params.items()
        }
        return cls(file, line, bad.reason, params, without_surrogates(row[:_CELL_CHARACTERS]))

    def problem(self) -> Problem:
        return warning(f"bad_row.{self.reason}", file=self.file, line=self.line, **self.params)


def escape_formula(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run as a formula. A number stays a number."""
    may_be_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return "'" + cell if may_be_formula and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def csv_row(cells: Iterable[object]) -> str:
    """Returns a line of CSV that is safe to open in a spreadsheet."""
    texts = (str(cell)[:_CELL_CHARACTERS] for cell in cells)
    line = io.StringIO()
    csv.writer(line).writerow(map(escape_formula, texts))
    return line.getvalue()


def csv_header(words: Translator) -> str:
    headings = (words(f"ui.rejects.{name}") for name in ("file", "line", "reason", "row"))
    return BYTE_ORDER_MARK + csv_row(headings)  # without the mark, Excel garbles Chinese


def csv_line(reject: Reject, words: Translator) -> str:
    return csv_row([reject.file, reject.line, reject.problem().message(words), reject.row])


def of_job(folder: Path) -> Iterator[Reject]:
    """Yields the rows that a training job has left out so far."""
    for path in (folder / REJECTS_FILE, folder / UNUSABLE_FILE):
        if not path.exists():
            continue
        with path.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):  # else it is still being written
                    yield Reject(**json.loads(line))
