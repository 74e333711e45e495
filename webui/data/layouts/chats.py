"""Rows that hold a whole conversation: a list of messages in any vendor's form, or a transcript."""

from dataclasses import dataclass
from typing import Any, Self

from webui.core.i18n import Translator
from webui.core.problems import Problem, warning
from webui.data import columns, transcripts
from webui.data.conversation import Conversation, Message
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import as_text, is_false, is_true
from webui.data.layouts.layout import Layout
from webui.data.layouts.messages import are_turns, continued, read_cell, read_turn, read_turns
from webui.data.layouts.roles import Roles
from webui.data.options import DataOptions
from webui.data.records import BadRow
from webui.data.row import Row, structure_in
from webui.data.sample import Sample

_ROWS_TRIED = 50


@dataclass(frozen=True)
class Chats(Layout):
    column: str  # of the conversation; in preference pairs without a prompt, of the better one
    roles: Roles
    takes_prompts: bool = False

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        if not sample.names:  # no row could be parsed, and each will say why
            return cls(columns.CHATS[0], Roles({}, frozenset()))
        column = None if options.names_columns else _conversation_column(sample)
        return None if column is None else cls(column, Roles.of(sample, options, [column]), options.takes_prompts)

    def read(self, row: Row) -> Conversation:
        messages: list[Message] = []
        rejected = None
        column = self.column if row.peek_column(self.column) else row.key(*columns.CHATS)
        if column:
            row.use_as("conversation", column)
            messages, rejected = _read_conversation(row, column)
        chosen = row.key(*columns.CHOSEN)
        if chosen and chosen != column:
            row.use_as("chosen", chosen)
            messages = continued(messages, read_cell(row, chosen, "assistant"))
        elif _has_rated_answers(row):
            better, rejected = _read_completions(row)
            messages += better
        return assemble(messages, row, self.roles, rejected=rejected, may_lack_answer=self.takes_prompts)

    def describe(self, rows: int, words: Translator) -> str:
        return words("ui.data.chats", rows=rows, column=self.column)

    def doubts(self, sample: Sample) -> list[Problem]:
        doubts = self.roles.doubts(sample, ("system", "reasoning", "rejected"))
        if columns.normal(self.column) == "text":  # it could as well be raw text
            first_row = sample.first_row(self.column)
            doubts.append(warning("guessed_reading.transcript", file=sample.file, first_row=first_row))
        return doubts


def _conversation_column(sample: Sample) -> str | None:
    """Returns the column whose values are conversations with their answers."""
    named = sample.named(*columns.CHATS)
    if named and sample.mostly(named, _is_list_or_transcript):
        answers_beside = columns.in_first_group(sample.names, columns.ANSWERS[:1])
        is_only_the_prompt = answers_beside and not _has_answers(sample, named) and not sample.named(*columns.CHOSEN)
        return None if is_only_the_prompt else named

    # Under another name, a conversation beside a question or an answer is only a part of the row.
    whole = [column for column in sample.names if _has_answers(sample, column)]
    whole = [column for column in whole if columns.normal(column) not in columns.ROLES["rejected"]]
    others = [column for column in sample.names if column not in whole]
    has_question = columns.in_first_group(others, columns.PROMPTS[:1])
    has_answer = columns.in_first_group(others, columns.ANSWERS[:1])
    if len(whole) != 1 or has_answer or (has_question and columns.in_first_group(whole, columns.ANSWERS)):
        return None
    return whole[0]


def _is_list_or_transcript(value: Any) -> bool:
    return isinstance(structure_in(value), list) or transcripts.is_transcript(value)


def _has_answers(sample: Sample, column: str) -> bool:
    """Returns whether the column mostly holds conversations that go from a question to an answer."""
    values = sample.values(column)[:_ROWS_TRIED]
    return 2 * sum(map(_ends_in_an_answer, values)) > len(values)


def _ends_in_an_answer(value: Any) -> bool:
    if not (transcripts.is_transcript(value) or are_turns(value)):
        return False
    try:
        messages = read_turns(Row({"turns": value}), "turns")
    except BadRow:
        return False
    last = messages[-1]
    is_answer = last["role"] == "assistant" and bool(last["content"] or "tool_calls" in last)
    return is_answer and len(messages) > 1


def _read_conversation(row: Row, column: str) -> tuple[list[Message], list[Message] | None]:
    """Returns the messages, and the rejected answer if the last turn has Bedrock's two "candidates"."""
    turns = structure_in(row.values[column])
    if not (isinstance(turns, list) and turns and isinstance(turns[-1], dict) and turns[-1].get("candidates")):
        return read_turns(row, column), None
    *earlier, last = row.children_at(column)
    last.expect("role", "assistant")
    listed = last.children("candidates")
    candidates = {as_text(candidate.take("preference_label")): candidate for candidate in listed}
    if len(listed) != 2 or candidates.keys() != {"preferred", "non-preferred"}:
        raise BadRow("nested", column="candidates")
    messages = [message for turn in earlier for message in read_turn(turn)]
    messages += read_turn(candidates["preferred"], default_role="assistant")
    return messages, read_turn(candidates["non-preferred"], default_role="assistant")


def _has_rated_answers(row: Row) -> bool:
    return row.has("contents") and isinstance(row.peek("completions"), list)


def _read_completions(row: Row) -> tuple[list[Message], list[Message]]:
    """Returns the better and the worse answer of Gemini's preference data, which have the scores 1 and 0."""
    row.use_as("pair", row.key("completions") or "")
    completions = row.children("completions")
    better = [completion.child("completion") for completion in completions if is_true(completion.take("score"))]
    worse = [completion.child("completion") for completion in completions if is_false(completion.take("score"))]
    if len(completions) != 2 or not (better and better[0] and worse and worse[0]):
        raise BadRow("nested", column="completions")
    return read_turn(better[0], default_role="assistant"), read_turn(worse[0], default_role="assistant")
