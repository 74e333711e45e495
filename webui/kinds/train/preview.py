"""What a model would learn from the data. It is worked out in a child process, as tokenizers need transformers."""

import math
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel

from webui.core.problems import Problem
from webui.core.workspace import Workspace
from webui.data.dataset import glance
from webui.data.images import Keep, keep_in
from webui.data.layouts import Conversation
from webui.data.records import Line
from webui.data.rejects import Reject
from webui.data.tokenised import DEFAULT_MAX_LENGTH, Tokenised
from webui.data.tokens import IGNORED, Example
from webui.kinds.train.fit import Fit, Lengths, choose
from webui.kinds.train.spec import PreviewOptions, TrainSpec
from webui.models.locate import find_settings
from webui.models.shape import Shape, shape_of
from webui.models.sizes import sizes_of
from webui.system.children import child, child_main
from webui.system.devices import list_devices

_RESULT = "preview.json"
_MEASURED_ROWS, _MEASURED_CHARACTERS = 2000, 1_000_000
_MEASURED_IMAGES = 24
_BARS = 24
_SHOWN_TOKENS = 1200  # around the start, the cut and the end of a longer sequence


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

    def fit(self, spec: TrainSpec) -> Fit:
        """On this machine, before the weights are downloaded."""
        return choose(spec, self.shape, self.lengths, list_devices())


def preview(options: PreviewOptions) -> Preview:
    with child("webui.kinds.train.preview", options.model_dump_json(), quiet=True) as maker:
        if maker.process.wait():
            raise maker.failure()
        return Preview.model_validate_json((maker.folder / _RESULT).read_text("utf-8"))


def spans(example: Example, tokenised: Tokenised) -> list[Span]:
    """Runs of tokens that are treated alike. A run is decoded whole, so that no character is torn."""
    tokenizer, limit, count = tokenised.chat.tokenizer, tokenised.limit, len(example.ids)
    special, margin = tokenised.chat.special_tokens, _SHOWN_TOKENS // 4

    def kind(at: int) -> tuple[bool, int | None, bool] | None:
        if count > _SHOWN_TOKENS and min(at, abs(at - limit), count - at) > margin:
            return None
        return example.labels[at] != IGNORED, example.ids[at] if example.ids[at] in special else None, at >= limit

    found = []
    for alike, group in groupby(range(count), kind):
        places = list(group)
        if alike is None:
            found.append(Span(text="", skipped=len(places), cut=places[0] >= limit))
            continue
        # Some tokenizers drop a leading space unless a token precedes it.
        start, end = max(0, places[0] - 1), places[-1] + 1
        before, text = (tokenizer.decode(example.ids[start:stop]) for stop in (places[0], end))
        text = text[len(before) :] if text.startswith(before) else tokenizer.decode(example.ids[places[0] : end])
        found.append(Span(text=text, trained=alike[0], special=alike[1] is not None, cut=alike[2]))
    return found


def _measured(rows: list[Conversation], tokenised: Tokenised) -> list[Conversation]:
    """Evenly spread, with the rows that a reader would most want to hear of."""
    sizes = [row.characters for row in rows]
    step = math.ceil(
        max(
            1,
            len(rows) / _MEASURED_ROWS,
            sum(sizes) / _MEASURED_CHARACTERS,
            sum(len(row.images) for row in rows) / _MEASURED_IMAGES,
        )
    )
    chosen = {*range(0, len(rows), step), max(range(len(rows)), key=sizes.__getitem__)}
    chosen |= {*[at for at, row in enumerate(rows) if tokenised.chat.special_text(row)][:50]}
    return [rows[at] for at in sorted(chosen)]


def _worth_showing(lengths: list[tuple[Conversation, int]], tokenised: Tokenised) -> list[tuple[str, Conversation]]:
    rows = [row for row, _ in lengths]
    wishes = {
        "first": list({row.file: row for row in reversed(rows)}.values())[::-1][:4],
        "special": [row for row in rows if tokenised.chat.special_text(row)][:1],
        "tools": [row for row in rows if any("tool_calls" in each for each in row.messages)][:1],
        "turns": [row for row in rows if len(row.trained_turns()) > 1][:1],
        "longest": [row for row, _ in sorted(lengths, key=lambda each: -each[1])[:1]],
    }
    shown: dict[int, tuple[str, Conversation]] = {}
    for why, found in wishes.items():
        for row in found:
            shown.setdefault(id(row), (why, row))
    return list(shown.values())


def _keep_first(folder: Path) -> Keep:
    """The later images are only stood in for."""
    kept: list[str] = []

    def keep(raw: bytes) -> str:
        kept.extend([keep_in(folder)(raw)] if len(kept) < _MEASURED_IMAGES else [])
        return kept[-1]

    return keep


def make_preview(options: PreviewOptions, scratch: Path) -> Preview:
    from webui.models.tokenizer import load_format

    source = find_settings(options.model or "", Workspace(), trust_remote_code=options.trust_remote_code)
    context = sizes_of(source.weights).context
    limit = min(options.max_length or DEFAULT_MAX_LENGTH, context)
    tokenised = Tokenised(load_format(source, options), limit, "", options.objective)
    data = glance(options, _keep_first(scratch / "images"))
    measured = _measured(data.rows, tokenised) if data.rows else []
    lengths, sample = [], []
    for row in measured:
        made = tokenised.add(row)
        sample += [] if isinstance(made, Reject) else [each.ids for each in made]
        if not isinstance(made, Reject) or made.reason in ("too_long", "image_cut"):
            lengths.append((row, tokenised.last_length))

    shown = []
    for why, row in _worth_showing(lengths, tokenised):
        examples = tokenised.whole(row)
        trained = sum(label != IGNORED for each in examples for label in each.labels[:limit])
        tokens, sequences = sum(len(each.ids) for each in examples), [spans(each, tokenised) for each in examples[:6]]
        shown.append(
            ShownRow(why=why, file=row.file, line=row.line, tokens=tokens, trained=trained, sequences=sequences)
        )
    ordered = sorted(length for _, length in lengths) or [0]
    width = math.ceil((ordered[-1] + 1) / _BARS)
    return Preview(
        rows=shown,
        measured=len(measured),
        is_sample=len(measured) < len(data.rows) or not data.is_whole,
        bar_width=width,
        bars=[sum(length // width == bar for _, length in lengths) for bar in range(ordered[-1] // width + 1)],
        median=ordered[len(ordered) // 2],
        longest=ordered[-1],
        limit=limit,
        suggested=min(context, max(1, math.ceil(ordered[math.ceil(0.99 * len(ordered)) - 1] / 64)) * 64),
        problems=tokenised.warnings(),
        shape=shape_of(source.weights),
        lengths=Lengths.of(sample, min(limit, ordered[-1])) if sample else Lengths(),
    )


def _work(request: str, folder: Path) -> None:
    (folder / _RESULT).write_text(
        make_preview(PreviewOptions.model_validate_json(request), folder).model_dump_json(), "utf-8"
    )


if __name__ == "__main__":
    child_main(_work)
