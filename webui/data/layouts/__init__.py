"""The ways in which a file's rows can hold conversations.

To add a layout, subclass `Layout` in a module of this folder and list it in `LAYOUTS`. `chats.py` is a short example.
Another name for a column belongs in `data/columns.py`, and another way to write a single message in `messages.py`.
"""

from typing import Any

from webui.data.columns import normal
from webui.data.conversation import Conversation
from webui.data.layouts.chats import Chats
from webui.data.layouts.layout import FindImage, Layout
from webui.data.layouts.raw_text import RawText
from webui.data.layouts.table import Table
from webui.data.options import DataOptions
from webui.data.records import BadRow

# The first that matches reads the file. A file that matches none is read as a `Table`.
LAYOUTS: list[type[Layout]] = [RawText, Chats]


def detect(names: list[str], options: DataOptions, file: str) -> Layout:
    """Returns the layout of a file whose columns have these names."""
    for candidate in LAYOUTS:
        if layout := candidate.match(names, options, file):
            return layout
    return Table.match(names, options, file)


def to_conversation(record: dict[str, Any], layout: Layout, find_image: FindImage) -> Conversation:
    """Returns the record as a conversation, or raises `BadRow`."""
    row = {normal(name): value for name, value in record.items()}
    if row.get("videos") or row.get("audios"):
        raise BadRow("media")
    return layout.read(row, find_image)
