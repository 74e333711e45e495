"""Rows that hold a list of messages, as OpenAI's and ShareGPT's files do."""

from dataclasses import dataclass
from typing import Self

from webui.core.i18n import Words
from webui.data import columns
from webui.data.conversation import Conversation
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import first_filled, list_in
from webui.data.layouts.layout import FindImage, Layout, Row, user_named_columns
from webui.data.layouts.messages import read_cell, read_turns
from webui.data.options import DataOptions


@dataclass(frozen=True)
class Chats(Layout):
    @classmethod
    def match(cls, names: list[str], options: DataOptions, file: str) -> Self | None:
        if user_named_columns(options):
            return None
        if not names or columns.are_chats(names):
            return cls()
        return None

    def read(self, row: Row, find_image: FindImage) -> Conversation:
        column = first_filled(row, columns.CHATS)
        messages = read_turns(list_in(row, column)) if column else []
        if row.get("chosen"):
            messages += read_cell(row["chosen"], "assistant")
        return assemble(messages, row, find_image)

    def describe(self, rows: int, words: Words) -> str:
        return words("ui.data.chats", rows=rows)
