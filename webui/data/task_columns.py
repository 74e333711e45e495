"""How a training made its rows of a table's columns. The model keeps this, so that later tables are read alike."""

from collections import deque
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from webui.core.problems import Problem, ProblemError, error, warning
from webui.core.workspace import read_json
from webui.data import reading
from webui.data.options import NO_COLUMN, ColumnOptions, DataOptions
from webui.data.report.account import LoadReport

OptionsT = TypeVar("OptionsT", bound=DataOptions)
TaskColumns = dict[str, Any]  # values of `ColumnOptions`

# In a job's folder, and beside a file of conversations that Tuneproof has made of a table.
COLUMNS_FILE = ".columns.json"
_PROMPT_ROLES = ("system", "context", "choices", "history", "tools", "images")
_OF_ANSWER = ("answer_column", "answer_fields", "first_choice")
_MAY_BE_RENAMED = ("prompt_column", "answer_column")
_ROWS_TRIED = 200


def task_columns(options: DataOptions, account: LoadReport) -> TaskColumns:
    """Returns the options that name every column as it was used, also those that were found by their names."""

    def used_as(role: str) -> list[str]:
        return [column for column, its_role in account.roles.items() if its_role == role]

    questions = used_as("question")
    if not questions:
        return read_json(Path(options.data).parent / COLUMNS_FILE) if options.data else {}
    columns = options.model_dump(include={"prompt_template", *_OF_ANSWER}, exclude_defaults=True)
    if not options.prompt_template and len(questions) == 1:
        columns["prompt_column"] = questions[0]
    if not options.answer_fields and len(answers := used_as("answer")) == 1:
        columns["answer_column"] = answers[0]
    for role in _PROMPT_ROLES:
        used = used_as(role)
        if len(used) <= 1 or role == "choices":  # several others can only have been found by their names
            columns[f"{role}_column"] = ",".join(used) or NO_COLUMN
    return columns


def named_in(options: ColumnOptions) -> TaskColumns:
    return options.model_dump(include=set(ColumnOptions.model_fields) - {"header"}, exclude_defaults=True)


def as_in_training(options: OptionsT, columns: TaskColumns) -> tuple[OptionsT, list[Problem]]:
    """Returns the options with the training's columns, where the user named none. Raises if the file lacks one.

    Two kinds of file need not have them: one of whole conversations, and one whose only question has another name.
    """
    unused = set(_OF_ANSWER) if options.takes_prompts or options.names_the_answer else set()
    if options.names_the_question:
        unused |= {"prompt_column", "prompt_template"}
    inherited = {name: value for name, value in columns.items() if name not in unused} | named_in(options)
    with suppress(ProblemError):
        if "conversation" in first_rows(options).roles.values():
            return options, []

    notes: list[Problem] = []
    while True:
        try:
            first_rows(options.changed(**inherited))
            return options.changed(**inherited), notes
        except ProblemError as refusal:
            absent = refusal.problem
            if absent.key != "ambiguous_columns.absent":
                raise
            renamed = [name for name in _MAY_BE_RENAMED if inherited.get(name) == absent.params["column"]]
            if absent.params["column"] in named_in(options).values():
                raise
            if not renamed:
                raise error("ambiguous_columns.trained", **absent.params) from None
            del inherited[renamed[0]]
            notes.append(warning("guessed_reading.renamed", **absent.params))


def first_rows(options: DataOptions) -> LoadReport:
    """Returns how the file's beginning is read."""
    account = LoadReport(options.data)
    with closing(reading.read_with_records(options, account)) as rows:
        deque(islice(rows, _ROWS_TRIED), maxlen=0)
    return account
