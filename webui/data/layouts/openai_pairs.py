"""OpenAI's preference files: a request under "input", with a preferred and a non-preferred output."""

from dataclasses import dataclass
from typing import Self

from webui.core.i18n import Translator
from webui.data.conversation import Conversation
from webui.data.layouts.assembly import assemble
from webui.data.layouts.layout import Layout
from webui.data.layouts.messages import read_cell, read_turns
from webui.data.layouts.roles import Roles
from webui.data.layouts.tools import read_tools
from webui.data.options import DataOptions
from webui.data.records import BadRow
from webui.data.row import Row
from webui.data.sample import Sample


@dataclass(frozen=True)
class OpenAiPairs(Layout):
    roles: Roles

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        if options.names_columns or not (sample.named("input") and sample.named("preferred_output")):
            return None
        return cls(Roles.of(sample, options))

    def read(self, row: Row) -> Conversation:
        request = row.child("input")
        prompt = request.key("messages") if request else None
        answer = row.key("preferred_output")
        if request is None or prompt is None:
            raise BadRow("no_question", column="input.messages")
        if answer is None:
            raise BadRow("no_answer", column="preferred_output")
        request.use_as("question", prompt)
        row.use_as("answer", answer)
        messages = read_turns(request, prompt) + read_cell(row, answer, "assistant")
        tools_column = self.roles.claim(request, "tools")
        tools = read_tools(request, tools_column) if tools_column else None
        return assemble(messages, row, self.roles, tools=tools)

    def describe(self, rows: int, words: Translator) -> str:
        return words("ui.data.table", rows=rows, prompt="input.messages", answer="preferred_output")
