"""What a model would learn from the data. It is worked out in a child process, as tokenizers need transformers."""

import math
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, cast

from pydantic import BaseModel

from webui.core.i18n import Translator
from webui.core.problems import Problem
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.dataset import read_beginning
from webui.data.images import StoreImage, store_in
from webui.data.records import Line
from webui.data.report.rejects import Reject
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, Example
from webui.data.tokenize.tokenized import Tokenized, text_window
from webui.models.locate import Source, find_settings
from webui.models.size.shape import Shape, shape_of
from webui.models.size.sizes import sizes_of
from webui.system.children import child, child_main
from webui.system.devices import list_devices
from webui.training.abilities import Abilities, abilities_of, in_words
from webui.training.config import PreviewOptions, TrainSpec
from webui.training.memory.estimation import Lengths
from webui.training.memory.pipeline import Pipeline, plan_pipeline
from webui.training.objective_traits import objective_traits

_RESULT = "preview.json"
# The most that are tokenized, so that a preview stays quick.
_MEASURED_ROWS = 2000
_MEASURED_CHARACTERS = 1_000_000
_MEASURED_IMAGES = 24
_MEASURED_SPECIAL_ROWS = 50

_BARS = 24  # of the histogram of lengths
_SHOWN_FILES = 4
_SHOWN_SEQUENCES = 6  # of one row
_SHOWN_TOKENS = 1200  # around the start, the cut and the end of a longer sequence
_SUGGESTED_WHOLE_SHARE = 0.99
_SUGGESTED_MULTIPLE = 64


class Span(BaseModel):
    text: str
    trained: bool = False
    special: bool = False
    cut: bool = False  # past the length limit
    skipped: int = 0  # stands for this many tokens that are not shown


class ShownRow(BaseModel):
    why: str  # a key under "preview.why" in locales/*/ui.yaml
    file: str
    line: Line
    tokens: int
    trained: int
    sequences: list[list[Span]]


class Preview(BaseModel):
    rows: list[ShownRow]
    measured: int  # the rows behind the lengths and the problems
    is_sample: bool
    bar_width: int  # in tokens
    bars: list[int]
    median: int
    longest: int
    limit: int
    suggested: int  # keeps 99% of the rows whole, if the context allows
    problems: list[Problem]
    shape: Shape
    lengths: Lengths
    abilities: Abilities

    def about_base(self, words: Translator) -> str:
        return in_words(self.abilities, words)

    def pipeline(self, spec: TrainSpec) -> Pipeline:
        """Returns how the training and its later jobs would fit on this machine, before the weights are downloaded."""
        return plan_pipeline(spec, self.shape, self.lengths, list_devices())


def preview(options: PreviewOptions) -> Preview:
    with child("webui.training.rows.preview", options.model_dump_json(), quiet=True) as maker:
        if maker.process.wait():
            raise maker.failure()
        return Preview.model_validate_json((maker.folder / _RESULT).read_text("utf-8"))


class _TokenStyle(NamedTuple):
    trained: bool
    special_id: int | None  # so that different special tokens get a span each
    cut: bool


class _MeasuredRow(NamedTuple):
    row: Conversation
    tokens: int  # of its longest example, before the cut


def spans(example: Example, tokenized: Tokenized) -> list[Span]:
    """Returns the runs of tokens that are treated alike. A run is decoded whole, so that no character is torn."""
    limit = tokenized.limit
    length = len(example.ids)
    special_ids = tokenized.chat.special_tokens

    def style_at(position: int) -> _TokenStyle | None:
        """Returns None for a token that is not shown."""
        distance_to_shown = min(position, abs(position - limit), length - position)
        if length > _SHOWN_TOKENS and distance_to_shown > _SHOWN_TOKENS // 4:
            return None
        token_id = example.ids[position]
        return _TokenStyle(
            trained=example.labels[position] != IGNORED,
            special_id=token_id if token_id in special_ids else None,
            cut=position >= limit,
        )

    found = []
    for style, group in groupby(range(length), style_at):
        positions = list(group)
        start = positions[0]
        if style is None:
            found.append(Span(text="", skipped=len(positions), cut=start >= limit))
        else:
            text = _decode(tokenized.chat, example.ids, start, start + len(positions))
            found.append(Span(text=text, trained=style.trained, special=style.special_id is not None, cut=style.cut))
    return found


def _decode(chat: ChatFormat, ids: list[int], start: int, end: int) -> str:
    # Some tokenizers drop a leading space unless a token precedes it.
    previous = max(0, start - 1)
    previous_text = chat.tokenizer.decode(ids[previous:start])
    with_previous = chat.tokenizer.decode(ids[previous:end])
    if with_previous.startswith(previous_text):
        return with_previous.removeprefix(previous_text)
    return chat.tokenizer.decode(ids[start:end])


def _rows_to_measure(rows: list[Conversation], chat: ChatFormat) -> list[Conversation]:
    """Returns an evenly spread sample, with the longest row and those that spell out a special token."""
    if not rows:
        return []
    characters = [row.characters for row in rows]
    images = sum(len(row.images) for row in rows)
    times_too_many = max(len(rows) / _MEASURED_ROWS, sum(characters) / _MEASURED_CHARACTERS, images / _MEASURED_IMAGES)
    chosen = set(range(0, len(rows), math.ceil(times_too_many)))
    chosen.add(characters.index(max(characters)))
    with_special_text = [index for index, row in enumerate(rows) if chat.special_text(row)]
    chosen.update(with_special_text[:_MEASURED_SPECIAL_ROWS])
    return [rows[index] for index in sorted(chosen)]


def _shown_rows(measured: list[_MeasuredRow], tokenized: Tokenized) -> list[ShownRow]:
    """Returns the rows that a reader would most want to see, each under the first reason that it has."""
    if not measured:
        return []
    rows = [entry.row for entry in measured]
    first_by_file = {row.file: row for row in reversed(rows)}
    rows_by_reason = {
        "first": list(reversed(first_by_file.values()))[:_SHOWN_FILES],
        "special": [row for row in rows if tokenized.chat.special_text(row)][:1],
        "tools": [row for row in rows if any("tool_calls" in message for message in row.messages)][:1],
        "turns": [row for row in rows if len(row.trained_turns()) > 1][:1],
        "longest": [max(measured, key=lambda entry: entry.tokens).row],
    }
    shown = {}
    for reason, wanted in rows_by_reason.items():
        for row in wanted:
            if id(row) not in shown:
                shown[id(row)] = _show(row, reason, tokenized)
    return list(shown.values())


def _show(row: Conversation, reason: str, tokenized: Tokenized) -> ShownRow:
    examples = tokenized.whole(row)
    return ShownRow(
        why=reason,
        file=row.file,
        line=row.line,
        tokens=sum(len(example.ids) for example in examples),
        trained=sum(label != IGNORED for example in examples for label in example.labels[: tokenized.limit]),
        sequences=[spans(example, tokenized) for example in examples[:_SHOWN_SEQUENCES]],
    )


def _keep_first_images(folder: Path) -> StoreImage:
    """Returns a keeper that stores only the first images. The last of those stands in for all later ones."""
    kept: list[str] = []

    def keep(raw: bytes) -> str:
        if len(kept) < _MEASURED_IMAGES:
            kept.append(store_in(folder)(raw))
        return kept[-1]

    return keep


def _suggested_limit(sorted_lengths: list[int], context: int) -> int:
    rows_kept_whole = math.ceil(_SUGGESTED_WHOLE_SHARE * len(sorted_lengths))
    needed = sorted_lengths[rows_kept_whole - 1]
    rounded_up = max(1, math.ceil(needed / _SUGGESTED_MULTIPLE)) * _SUGGESTED_MULTIPLE
    return min(context, rounded_up)


def make_preview(options: PreviewOptions, source: Source, scratch: Path) -> Preview:
    from webui.models.prompting.tokenizer import load_format

    context = sizes_of(source.weights).context
    limit = min(options.max_length or context, context)
    chat = load_format(source, options)
    row_format = objective_traits()[options.objective].row_format
    tokenized = Tokenized(chat, limit, "", row_format, text_window(options.max_length, context))
    data = read_beginning(options, _keep_first_images(scratch / "images"))

    rows = _rows_to_measure(data.rows, chat)
    measured = []
    sample: list[Example] = []
    for row in rows:
        examples = tokenized.add(row)
        if not isinstance(examples, Reject):
            sample += examples
        if not isinstance(examples, Reject) or examples.reason in ("too_long", "image_cut"):
            measured.append(_MeasuredRow(row, tokenized.last_length))

    lengths = sorted(entry.tokens for entry in measured) or [0]
    longest = lengths[-1]
    bar_width = math.ceil((longest + 1) / _BARS)
    rows_by_bar = Counter(entry.tokens // bar_width for entry in measured)
    shape = shape_of(source.weights)
    return Preview(
        rows=_shown_rows(measured, tokenized),
        measured=len(rows),
        is_sample=len(rows) < len(data.rows) or not data.is_whole,
        bar_width=bar_width,
        bars=[rows_by_bar[bar] for bar in range(longest // bar_width + 1)],
        median=lengths[len(lengths) // 2],
        longest=longest,
        limit=limit,
        suggested=_suggested_limit(lengths, context),
        problems=tokenized.warnings(),
        shape=shape,
        lengths=Lengths.of(sample, min(limit, longest)) if sample else Lengths(),
        abilities=abilities_of(source, shape),
    )


def _work(request: str, folder: Path) -> None:
    options = PreviewOptions.model_validate_json(request)
    source = find_settings(options.model or "", Workspace(), trust_remote_code=options.trust_remote_code)
    if not source.vision and not source.trust_remote_code:
        # A tokenizer needs no torch, and transformers imports in a third of the time where it finds none.
        sys.modules.setdefault("torch", cast(ModuleType, None))
    (folder / _RESULT).write_text(make_preview(options, source, folder).model_dump_json(), "utf-8")


if __name__ == "__main__":
    child_main(_work)
