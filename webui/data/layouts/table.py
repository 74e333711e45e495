"""Rows with columns for the question and for the answer, such as spreadsheets, Alpaca, SQuAD and xLAM."""

import json
from dataclasses import dataclass
from typing import Any, Self

from webui.core.i18n import Translator
from webui.core.problems import Problem, error, warning
from webui.data import columns
from webui.data.conversation import Conversation, Message
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import as_text, is_nested
from webui.data.layouts.choices import Choices
from webui.data.layouts.layout import Layout
from webui.data.layouts.messages import continued, read_cell
from webui.data.layouts.picking import pick
from webui.data.layouts.question import QuestionColumns
from webui.data.layouts.roles import Roles
from webui.data.layouts.template import Template
from webui.data.layouts.tools import are_calls, read_call
from webui.data.options import DataOptions
from webui.data.records import BadRow, plain
from webui.data.row import Row, structure_in
from webui.data.sample import Sample


@dataclass(frozen=True)
class Table(Layout):
    question: QuestionColumns
    answer: str | tuple[str, ...]  # a column, or the columns of a JSON object
    roles: Roles
    is_guess: bool

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self:
        source = question_source(sample, options)
        if options.answer_column and options.answer_fields:
            raise error("invalid_option.two_answers")
        fields = tuple(map(sample.require, options.answer_fields))
        answer_column = sample.require(options.answer_column) if options.answer_column else None
        choices = Choices.find(sample, options)

        # A template or a JSON answer settles its side. Its text stands in for a column that no file has.
        named_roles = [column for column in Roles.of(sample, options).chosen.values() if column]
        in_use = [*named_roles, *fields, *QuestionColumns(source or "", choices).columns]
        picked = pick(sample, str(source) if source else None, str(fields) if fields else answer_column, in_use)
        if choices and not fields:
            choices = choices.for_answers_in(picked.answer, sample, options)
        question = QuestionColumns(source or picked.question, choices)

        in_use = [*question.columns, picked.answer, *fields]
        # Beside TRL's "completion", "label" says whether the answer is good. Elsewhere it is as likely to be a class.
        if columns.normal(picked.answer) != "completion" and (label := sample.named("label")):
            in_use.append(label)
        return cls(question, fields or picked.answer, Roles.of(sample, options, in_use), picked.is_guess)

    def read(self, row: Row) -> Conversation:
        prompt = self.question.read(row, self.roles)
        answer = self._read_answer(row, self.answer) if isinstance(self.answer, str) else _as_object(row, self.answer)
        return assemble(continued(prompt, answer), row, self.roles)

    def _read_answer(self, row: Row, column: str) -> list[Message]:
        row.use_as("answer", column)
        value = row.peek_column(column)
        has_tools = bool(self.roles.columns_in(row, "tools"))
        if has_tools and are_calls(value):
            holder, key = row.holder_of(column)
            calls = [read_call(call) for call in holder.children_at(key)]
            return [{"role": "assistant", "content": "", "tool_calls": calls}]
        if columns.normal(column) == "answers" and not has_tools and (accepted := _accepted_answers(row, column)):
            first, *others = accepted
            if differing := [other for other in others if other != first]:
                row.note("unused_data.other_answers", differing[0])
            messages = [{"role": "assistant", "content": first}]
        else:
            messages = read_cell(row, column, "assistant")
        answer = messages[-1]
        if not answer["content"].strip() and "tool_calls" not in answer:
            raise BadRow("no_answer", column=column)
        if self.question.choices:
            answer["content"] = self.question.choices.answer(answer["content"], row)
        return messages

    def describe(self, rows: int, words: Translator) -> str:
        source = self.question.source
        if isinstance(source, str) and isinstance(self.answer, str):
            return words("ui.data.table", rows=rows, prompt=source, answer=self.answer)
        prompt = _in_braces(source) if isinstance(source, str) else source
        if isinstance(self.answer, str):
            answer = _in_braces(self.answer)
        else:
            answer = json.dumps({column: _in_braces(column) for column in self.answer}, ensure_ascii=False)
        return words("ui.data.built", rows=rows, prompt=prompt, answer=answer)

    def doubts(self, sample: Sample) -> list[Problem]:
        doubts = self.roles.doubts(sample)
        if self.is_guess:
            question = self.question.columns[0]
            answer = self.answer if isinstance(self.answer, str) else self.answer[0]
            first_row = sample.first_row(question, answer)
            key = "guessed_reading.numbered" if sample.is_numbered else "guessed_reading.columns"
            doubts.insert(0, warning(key, file=sample.file, prompt=question, answer=answer, first_row=first_row))
        choices = self.question.choices
        if choices and choices.is_guess:
            doubts.append(warning("guessed_reading.first_choice", file=sample.file, number=choices.first_number))
        return doubts


def question_source(sample: Sample, options: DataOptions) -> str | Template | None:
    """Returns the template or the column that the user gave for the question."""
    if options.prompt_template and options.prompt_column:
        raise error("invalid_option.two_questions")
    if options.prompt_template:
        return Template.of(options.prompt_template, sample)
    return sample.require(options.prompt_column) if options.prompt_column else None


def _in_braces(column: str) -> str:
    return "{" + column + "}"


def _as_object(row: Row, fields: tuple[str, ...]) -> list[Message]:
    """Returns the cells as one answer in JSON. A table's cells stay text, and an empty one is null."""
    cells: dict[str, Any] = {}
    for column in fields:
        row.use_as("answer", column)
        value = row.take_column(column)
        cells[column] = None if value == "" else plain(value)
    return [{"role": "assistant", "content": as_text(cells)}]


def _accepted_answers(row: Row, column: str) -> list[str]:
    """Returns the texts in a list of answers that are all right, as SQuAD has them. Returns none for another value."""
    holder, key = row.holder_of(column)
    value = structure_in(holder.values.get(key))
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        texts = holder.child_at(key).take("text") or []
    elif isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        texts = [answer.take("text") for answer in holder.children_at(key)]
    elif isinstance(value, list) and not any(map(is_nested, value)):
        holder.take_column(key)
        texts = value
    else:
        return []
    return [as_text(text) for text in texts] or [""]  # SQuAD 2 has questions that the context does not answer
