"""The Train tab's data: the drop box, the pickers, mixing, and the preview of what will be learned."""

import hashlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from webui.core.fields import as_name
from webui.core.problems import Problem, ProblemError, parse
from webui.data.dataset import SAMPLE, glance
from webui.data.options import DataOptions
from webui.data.survey import survey
from webui.kinds.train.preview import Preview, preview
from webui.kinds.train.spec import PreviewOptions, TrainSpec
from webui.ui.widgets import QUIET, Context, Form, Updates, notice_area

_REMEMBERED = 256
_SIZING = ("devices", "preset", "method", "quantize", "precision", "sharding", "processes", "batch_size", "lora_rank")
_previewing = Lock()  # each is a process that imports transformers, and one edit can ask for the same twice
_offered: dict[str, DataOptions] = {}


def offered_rejects(token: str) -> DataOptions | None:
    """The data behind a download link. The link names no path, so it can't be bent to another file."""
    return _offered.get(token)


def _offer(options: DataOptions) -> str:
    token = hashlib.sha256(options.model_dump_json().encode()).hexdigest()[:24]
    _offered[token] = options
    while len(_offered) > _REMEMBERED:
        del _offered[next(iter(_offered))]
    return token


@lru_cache(maxsize=32)
def _tokens(options: str, _rows: int) -> Preview:
    """`_rows` changes when a file does."""
    return preview(PreviewOptions.model_validate_json(options))


class DataBox:
    def __init__(self, context: Context, form: Form) -> None:
        self.context, self.form, words = context, form, context.words
        with gr.Column(elem_classes="tp-data"):
            self.upload = gr.File(show_label=False, height=84, elem_classes="tp-upload")
            self.summary = notice_area()
            self.sample = gr.Button(words("ui.form.sample"), size="sm", elem_classes="tp-link")
        self.saved = gr.Dropdown([], label=words("ui.form.saved"), visible=False, allow_custom_value=True)
        with gr.Row(visible=False) as self.part_picker:
            self.part = form.add("data_part", choices=[], info=None)
        with gr.Row(visible=False) as self.picker:
            self.columns = [form.add(name, choices=[], info=None) for name in ("prompt_column", "answer_column")]
        self._newest: dict[str | None, object] = {}  # each browser's latest request

    def add_mixing(self) -> None:
        form, words = self.form, self.context.words
        with gr.Accordion(words("ui.form.mixing"), open=False):
            form.add_all(("identity_name", "identity_author"))
            form.add_all(("identity_rows", "data_rows"))
            with gr.Accordion(words("ui.form.in_chinese"), open=False):
                form.add_all(("identity_name_zh", "identity_author_zh"))
            self.mix = form.add("mix", lines=2, max_lines=8)
            self.more = gr.UploadButton(words("ui.form.add_file"), size="sm", file_count="multiple")

    def add_settings(self) -> None:
        form, words = self.form, self.context.words
        with gr.Accordion(words("ui.form.reading"), open=False):
            for name in ("data", "eval_data", "encoding", "raw_text", "skip_bad_rows"):
                form.add(name)

    def connect(self, shown: gr.HTML, notice: gr.HTML, free_name: Callable[[str], str]) -> None:
        """Once the form has all its controls. `shown` takes the preview."""
        self.shown, self.notice, self._free_name = shown, notice, free_name
        controls = self.form.controls
        self.data, self.name = controls["data"], controls["name"]
        asked = [controls[name] for name in (*PreviewOptions.options(), *_SIZING)]
        pickers = {self.picker, self.part_picker, self.part, *self.columns}
        changed = {self.data, self.name, self.summary, self.sample, notice, shown, *pickers}
        self.changed = {*changed, self.saved}
        steps = [
            self.saved.select(self.chosen, [self.saved, self.name], changed, **QUIET),
            self.upload.upload(self._uploaded, [self.upload, self.name], changed, **QUIET),
            self.sample.click(lambda name: self._uploaded(str(SAMPLE), name), self.name, changed, **QUIET),
            self.upload.clear(self.cleared, None, changed, **QUIET),
            self.more.upload(self._mixed_in, [self.more, self.mix], self.mix, **QUIET),
        ]
        edits = [each.input if isinstance(each, gr.Checkbox | gr.Dropdown) else each.blur for each in asked]
        edits += [each.submit for each in asked if isinstance(each, gr.Textbox)]
        self._describing = {
            "inputs": set(asked),
            "outputs": {self.summary, shown, *pickers},
            "trigger_mode": "multiple",
        } | QUIET
        gr.on(edits, self._describe, **self._describing)
        for step in steps:
            self.describe_after(step)

    def describe_after(self, step: Any) -> None:
        step.then(self._describe, **self._describing)

    def hide_preview(self, request: gr.Request) -> Updates:
        """Also one that is still on its way."""
        self._newest.pop(request.session_hash, None)
        return {self.shown: ""}

    def cleared(self) -> Updates:
        blank = dict.fromkeys((self.data, self.summary, self.notice, self.shown), "")
        hidden = {each: gr.update(visible=False) for each in (self.picker, self.part_picker)}
        return blank | hidden | dict.fromkeys([*self.columns, self.part]) | {self.sample: gr.update(visible=True)}

    def _uploaded(self, upload: str, name: str) -> Updates:
        return self.chosen(str(self.context.manager.workspace.keep_dataset(Path(upload))), name)

    def chosen(self, path: str, name: str) -> Updates:
        return self.cleared() | {
            self.data: path,
            self.name: name or self._free_name(as_name(Path(path).name.partition(".")[0])),
            self.sample: gr.update(visible=False),
        }

    def _mixed_in(self, uploads: list[str], mix: str) -> str:
        kept = [str(self.context.manager.workspace.keep_dataset(Path(each))) for each in uploads]
        return "\n".join([*mix.strip().splitlines(), *kept])

    def _describe(self, data: Updates, request: gr.Request) -> Iterator[Updates]:
        self._newest[request.session_hash] = mine = object()

        def is_wanted() -> bool:
            return self._newest.get(request.session_hash) is mine

        values = {name: data[self.form.controls[name]] for name in (*PreviewOptions.options(), *_SIZING)}
        yield from takewhile(lambda _: is_wanted(), self._descriptions(values, is_wanted))
        if is_wanted():
            del self._newest[request.session_hash]
        else:  # Gradio ends by sending a generator's last updates again, and empties every output if it had none
            yield {self.summary: gr.skip()}

    def _descriptions(self, values: dict[str, Any], is_wanted: Callable[[], bool]) -> Iterator[Updates]:
        """How the data reads, at once; then, some seconds later, its tokens."""
        panels = self.context.panels
        if not (values["data"] or values["identity_name"]):
            yield {self.summary: "", self.shown: ""}
            return
        try:
            options = self.context.confined(
                parse(PreviewOptions, {name: values[name] for name in PreviewOptions.options()}, self.context.words)
            )
            rows = glance(options)
            found = survey(rows, options)
        except ProblemError as refused:
            yield {self.summary: panels.notice([refused.problem]), self.shown: ""} | self._ask(refused.problem, values)
            return
        model = Path(options.model or "").name
        yield {
            self.summary: panels.data("overview", rows, _offer(options)),
            self.shown: panels.data("preview", found, None, model, None),
        }
        try:
            with _previewing:
                if not is_wanted():
                    return
                tokens = _tokens(
                    options.model_dump_json(), hash(tuple(text for row in rows.rows for text in row.texts))
                )
            fit = tokens.fit(parse(TrainSpec, values | {"name": "preview"}, self.context.words))
            yield {self.shown: panels.data("preview", found, tokens, model, None, fit)}
        except ProblemError as failure:
            yield {self.shown: panels.data("preview", found, None, model, failure.problem)}

    def _ask(self, refusal: Problem, values: dict[str, Any]) -> Updates:
        """New choices empty a picker, so none is touched while the user is halfway through."""
        if refusal.code == "ambiguous_part":
            choices = gr.update(choices=refusal.params["parts"], value=None)
            return {self.part_picker: gr.update(visible=True), self.part: choices}
        is_halfway = refusal.key == "ambiguous_columns.ask" and (values["prompt_column"] or values["answer_column"])
        if refusal.code == "ambiguous_columns" and not is_halfway:
            boxes = {box: gr.update(choices=refusal.params["columns"], value=None) for box in self.columns}
            return boxes | {self.picker: gr.update(visible=True)}
        return {}
