"""A table's question, with what belongs to it: earlier turns, a context, and the options to choose from."""

from dataclasses import dataclass
from typing import Any

from webui.data import columns
from webui.data.conversation import Message, as_context
from webui.data.layouts.cells import as_text, is_nested
from webui.data.layouts.choices import Choices
from webui.data.layouts.messages import are_turns, exchange, read_cell, read_turns
from webui.data.layouts.roles import Roles
from webui.data.layouts.template import Template
from webui.data.records import BadRow
from webui.data.row import Row, parsed


@dataclass(frozen=True)
class QuestionColumns:
    source: str | Template  # a column, or a template over several
    choices: Choices | None = None

    @property
    def columns(self) -> list[str]:
        own = list(self.source.columns.values()) if isinstance(self.source, Template) else [self.source]
        return own + list(self.choices.columns if self.choices else ())

    def read(self, row: Row, roles: Roles) -> list[Message]:
        """Returns the messages that lead up to the answer."""
        history = _read_history(row, roles)
        if isinstance(self.source, Template):
            messages = [{"role": "user", "content": self.source.filled(row, "question")}]
        else:
            row.use_as("question", self.source)
            messages = read_cell(row, self.source, "user")

        asking = next((message for message in reversed(messages) if message["role"] == "user"), None)
        if asking is None:
            raise BadRow("no_user")
        # A template says all that the question has, unless the user names a context too.
        if isinstance(self.source, str) or "context" in roles.chosen:
            asking["content"] = _with_context(asking["content"], row, roles)
        if not asking["content"].strip():
            raise BadRow("no_question", column=str(self.source))
        if self.choices and (options := self.choices.listed(row)):
            asking["content"] += f"\n{options}"
        # As in TRL, the answers within a prompt are not learned. Those of a history are, as in LLaMA-Factory.
        return history + as_context(messages)


def _with_context(question: str, row: Row, roles: Roles) -> str:
    """A passage goes before the question. Alpaca's "input" goes after it, as Alpaca has it."""
    for column in roles.columns_in(row, "context"):
        row.use_as("context", column)
        context = _as_passage(row.take_column(column), row)
        if columns.normal(column) in columns.INPUTS:
            question = f"{question}\n{context}" if question else context
        elif question.strip():
            question = f"{context}\n\n{question}"
    return question


def _as_passage(value: Any, row: Row) -> str:
    if isinstance(value, list) and not any(map(is_nested, value)):
        return "\n\n".join(map(as_text, value))
    if is_nested(value):
        row.note("guessed_reading.json", value)
    return as_text(value)


def _read_history(row: Row, roles: Roles) -> list[Message]:
    """Returns the earlier turns, which are messages, or pairs of a question and its answer as in Alpaca."""
    column = roles.claim(row, "history")
    if column is None:
        return []
    if are_turns(row.peek_column(column)):
        return read_turns(*row.holder_of(column))
    pairs = parsed(row.take_column(column), column)
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise BadRow("nested", column=column)
    return [message for question, answer in pairs for message in exchange(question, answer)]
