"""Rows with a column for the question and one for the answer. Alpaca's layout is one of these."""

from dataclasses import dataclass
from typing import Any, Self

from webui.core.i18n import Words
from webui.data import columns
from webui.data.conversation import Conversation, Message
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import as_text, list_in
from webui.data.layouts.layout import FindImage, Layout, Row
from webui.data.layouts.messages import exchange, read_cell
from webui.data.options import DataOptions
from webui.data.records import BadRow


@dataclass(frozen=True)
class Table(Layout):
    prompt_column: str  # both as the file spells them
    answer_column: str

    @classmethod
    def match(cls, names: list[str], options: DataOptions, file: str) -> Self:
        prompt_column, answer_column = columns.choose(names, options.prompt_column, options.answer_column, file)
        return cls(prompt_column, answer_column)

    def read(self, row: Row, find_image: FindImage) -> Conversation:
        prompt_key = columns.normal(self.prompt_column)
        answer_key = columns.normal(self.answer_column)

        question = row.get(prompt_key)
        if prompt_key == "instruction" and answer_key != "input":
            question = _with_input(question, row.get("input"))
        if not as_text(question).strip():
            raise BadRow("no_question", column=self.prompt_column)
        answer = row.get(answer_key)
        if not as_text(answer).strip():
            raise BadRow("no_answer", column=self.answer_column)

        messages = _history(row) + read_cell(question, "user") + read_cell(answer, "assistant")
        if row.get("reasoning_content") and "reasoning_content" not in (prompt_key, answer_key):
            messages[-1]["reasoning_content"] = as_text(row["reasoning_content"])
        return assemble(messages, row, find_image, answer_key)

    def describe(self, rows: int, words: Words) -> str:
        return words("ui.data.table", rows=rows, prompt=self.prompt_column, answer=self.answer_column)


def _with_input(instruction: Any, given_input: Any) -> str:
    """Joins the two columns into which Alpaca splits a question."""
    parts = (as_text(instruction), as_text(given_input))
    return "\n".join(part for part in parts if part)


def _history(row: Row) -> list[Message]:
    """Returns the earlier turns, which Alpaca lists as pairs of a question and its answer."""
    messages = []
    for pair in list_in(row, "history"):
        if not isinstance(pair, list) or len(pair) != 2:
            raise BadRow("nested", column="history")
        question, answer = pair
        messages += exchange(question, answer)
    return messages
