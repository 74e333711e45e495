"""The ways in which a file's rows can hold conversations.

To add a layout, subclass `Layout` in a module of this folder and list it in `LAYOUTS`. `openai_pairs.py` is a short
example. Another name for a column belongs in `data/columns.py`, another way to write a message in `messages.py`, and
another kind of content part in `parts.py`.
"""

from webui.data.layouts.chatgpt import ChatGptExport
from webui.data.layouts.chats import Chats
from webui.data.layouts.implicit_pairs import ImplicitPairs
from webui.data.layouts.label_studio import LabelStudio
from webui.data.layouts.layout import Layout
from webui.data.layouts.openai_pairs import OpenAiPairs
from webui.data.layouts.prompts import PromptLayout
from webui.data.layouts.raw_text import RawText
from webui.data.layouts.table import Table
from webui.data.options import DataOptions
from webui.data.sample import Sample

# The first that matches reads the file. A file that matches none is raw text or a table.
LAYOUTS: list[type[Layout]] = [ChatGptExport, LabelStudio, OpenAiPairs, Chats, ImplicitPairs]


def detect(sample: Sample, options: DataOptions) -> Layout:
    """Returns the layout of a file that begins with these rows."""
    if options.raw_text and sample.names:
        return RawText.chosen(sample, options)
    for candidate in LAYOUTS:
        if layout := candidate.match(sample, options):
            return layout
    if options.takes_prompts:
        return PromptLayout.match(sample, options)
    return RawText.match(sample, options) or Table.match(sample, options)
