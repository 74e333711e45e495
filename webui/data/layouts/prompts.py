"""A table of questions whose answers may be missing, for a teacher to answer or for a reward to judge."""

from dataclasses import dataclass
from typing import Self

from webui.core.i18n import Translator
from webui.core.problems import Problem, error
from webui.data import columns
from webui.data.conversation import Conversation
from webui.data.layouts.assembly import assemble
from webui.data.layouts.choices import Choices
from webui.data.layouts.layout import Layout
from webui.data.layouts.picking import pick_question
from webui.data.layouts.question import QuestionColumns
from webui.data.layouts.roles import Roles
from webui.data.layouts.table import Table, question_source
from webui.data.options import DataOptions
from webui.data.records import is_filled
from webui.data.row import Row
from webui.data.sample import Sample


@dataclass(frozen=True)
class PromptLayout(Layout):
    question: QuestionColumns
    roles: Roles
    answered: Table | None  # reads the rows that have an answer

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self:
        source = question_source(sample, options)
        answer = options.answer_column or _answer_by_name(sample, source)
        named_roles = [column for column in Roles.of(sample, options).chosen.values() if column]
        source = source or pick_question(sample, [*named_roles, *options.answer_fields, answer or ""])
        if source is None:
            raise error("ambiguous_columns.question", file=sample.file, columns=sample.offered)
        if options.keeps_table or (answer is None and not options.answer_fields):
            question = QuestionColumns(source, Choices.find(sample, options))
            return cls(question, Roles.of(sample, options, [*question.columns, answer or ""]), answered=None)
        settled = options.changed(
            prompt_column=source if isinstance(source, str) else None,
            answer_column=None if options.answer_fields else answer,
        )
        table = Table.match(sample, settled)
        return cls(table.question, table.roles, table)

    def read(self, row: Row) -> Conversation:
        table = self.answered
        if table and (not isinstance(table.answer, str) or is_filled(row.peek_column(table.answer))):
            return table.read(row)
        return assemble(self.question.read(row, self.roles), row, self.roles, may_lack_answer=True)

    def describe(self, rows: int, words: Translator) -> str:
        if self.answered:
            return self.answered.describe(rows, words)
        return words("ui.data.prompts", rows=rows, prompt=self.question.source)

    def doubts(self, sample: Sample) -> list[Problem]:
        return self.answered.doubts(sample) if self.answered else self.roles.doubts(sample)


def _answer_by_name(sample: Sample, question: object) -> str | None:
    """No guess is made: a file that needs no answers may well have none."""
    others = [name for name in sample.names if name != question]
    named = columns.in_first_group(others, columns.ANSWERS)
    return named[0] if len(named) == 1 and len(sample.names) > 1 else None
