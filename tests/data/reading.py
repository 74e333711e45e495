"""What the tests of reading share."""

import json
import zipfile
from itertools import chain

import openpyxl
import pytest

from tests.support import EN
from webui.core.problems import ProblemError
from webui.data.dataset import read_beginning, warnings
from webui.data.options import DataOptions


def read_file(path, **options):
    return read_beginning(DataOptions(data=str(path), **options))


def pairs(data):
    return [(row.messages[-2]["content"], row.messages[-1]["content"]) for row in data.rows]


def answers(data):
    return [answer for _, answer in pairs(data)]


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def reasons(data):
    return [reject.reason for reject in data.accounts[0].rejects]


def unused(data):
    return list(data.accounts[0].unused)


def told(data):
    """Returns the message of each warning, by its key."""
    return {problem.key: problem.message(EN) for problem in warnings(data.accounts)}


def refusal(read, *arguments, **options):
    """Returns the problem with which `read` refuses these arguments."""
    with pytest.raises(ProblemError) as refused:
        read(*arguments, **options)
    return refused.value.problem


def workbook(path, sheets, formats=(), merges=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in chain.from_iterable(sheet):
            # openpyxl takes text that begins with = for a formula, and text such as #REF! for an error.
            if cell.data_type in ("f", "e") and cell.value != "#N/A":
                cell.data_type = "s"
    for place, number_format in dict(formats).items():
        book.worksheets[0][place].number_format = number_format
    for merge in merges:
        book.worksheets[0].merge_cells(merge)
    book.save(path)
    return path


def archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as made:
        for name, content in files.items():
            made.writestr(name, content)
    return path


def folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
