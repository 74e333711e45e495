"""TRL's pairs with an implicit prompt: a chosen and a rejected text, whose shared beginning is the question."""

import re
from dataclasses import dataclass, replace
from typing import Self

from webui.core.i18n import Translator
from webui.data.conversation import Conversation, Message
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import as_text
from webui.data.layouts.layout import Layout
from webui.data.layouts.roles import Roles
from webui.data.options import DataOptions
from webui.data.records import BadRow
from webui.data.row import Row
from webui.data.sample import Sample
from webui.data.tokenize.chat_format import common_prefix

_BEGUN_WORD = re.compile(r"[0-9A-Za-zÀ-ɏ]{1,40}\Z")


@dataclass(frozen=True)
class ImplicitPairs(Layout):
    chosen: str
    rejected: str
    roles: Roles

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        chosen, rejected = sample.named("chosen"), sample.named("rejected")
        texts = {name for name in sample.names if sample.mostly(name, lambda value: isinstance(value, str))}
        if options.names_columns or not chosen or not rejected or texts != {chosen, rejected}:
            return None
        return cls(chosen, rejected, Roles.of(sample, options, in_use=[chosen, rejected]))

    def read(self, row: Row) -> Conversation:
        row.use_as("answer", self.chosen)
        row.use_as("rejected", self.rejected)
        texts = [as_text(row.take_column(column) or "") for column in (self.chosen, self.rejected)]
        shared = _BEGUN_WORD.sub("", common_prefix(*texts))
        better, worse = (text.removeprefix(shared).strip() for text in texts)
        if not shared.strip():
            raise BadRow("no_question", column=self.chosen)
        if not (better and worse):
            raise BadRow("no_answer", column=self.rejected if better else self.chosen)
        messages: list[Message] = [
            {"role": "user", "content": shared.strip()},
            {"role": "assistant", "content": better},
        ]
        return replace(assemble(messages, row, self.roles), rejected={"role": "assistant", "content": worse})

    def describe(self, rows: int, words: Translator) -> str:
        return words("ui.data.implicit_pairs", rows=rows, chosen=self.chosen, rejected=self.rejected)
