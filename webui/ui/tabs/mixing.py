"""The files that are mixed into a training, each with its count and its columns."""

from pathlib import Path
from typing import Any

import gradio as gr

from webui.core.problems import ProblemError, parse
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.data.sources.opening import MixEntry
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import QUIET, Signal, Updates

_SLOTS = 4  # further files are lines of a text box
_NO_FILE = "ui.form.none"


class _Slot:
    def __init__(self, context: Context, number: int) -> None:
        self._context = context
        words = context.words

        def picker(field: str, **settings: Any) -> gr.Dropdown:
            label, _ = words.field(DataOptions, field)
            return gr.Dropdown([], value="", label=label, allow_custom_value=True, min_width=140, **settings)

        with gr.Column(visible=number == 1, elem_classes="tp-mixed") as self.section:
            label = words("ui.mix.file", number=number)
            self.source = gr.Dropdown([], value="", label=label, allow_custom_value=True, elem_id=f"mixed-{number}")
            with gr.Row(visible=False) as self._details:
                self._part = picker("data_part", visible=False)
                self._columns = [picker("prompt_column"), picker("answer_column")]
                amount = gr.Textbox(label=words("ui.mix.rows"), placeholder=words("ui.mix.all"), min_width=140)
        self.controls: list[Any] = [self.source, self._part, *self._columns, amount]  # as in a MixEntry

    def entry(self, data: Updates) -> MixEntry:
        return MixEntry(*((data[control] or "").strip() for control in self.controls))

    def connect(self, changed: Signal, following: "_Slot | None") -> None:
        outputs = {self._details, self._part, *self._columns, changed.output}

        def offer(data: Updates) -> Updates:
            return self._offered(self.entry(data)) | changed.sent()

        edits = [self.source.change, self._part.change]
        gr.on(edits, offer, set(self.controls), outputs, trigger_mode="always_last", **QUIET)
        if following:
            show = "(source) => ({__type__: 'update', ...(source && {visible: true})})"
            self.source.change(None, self.source, following.section, js=show, **QUIET)

    def _offered(self, entry: MixEntry) -> Updates:
        """Lists the source's parts and columns. A choice that it does not have is taken back."""
        if not entry.data:
            return {self._details: gr.update(visible=False)}
        parts = self._found(entry._replace(data_part=""))["parts"]
        part = entry.data_part if entry.data_part in parts or not parts else ""
        columns = self._found(entry._replace(data_part=part))["columns"]
        if part and not parts and not columns:  # it was another file's
            part = ""
            columns = self._found(entry._replace(data_part=""))["columns"]
        updates = {self._details: gr.update(visible=True)}
        updates[self._part] = gr.update(choices=parts, value=part, visible=bool(parts or part))
        listed = [(self._context.words("ui.form.auto"), ""), *zip(columns, columns, strict=True)]
        for picker, chosen in zip(self._columns, (entry.prompt_column, entry.answer_column), strict=True):
            updates[picker] = gr.update(choices=listed, value=chosen if chosen in columns or not columns else "")
        return updates

    def _found(self, entry: MixEntry) -> dict[str, list[str]]:
        try:
            options = self._context.confined(parse(DataOptions, {"data": entry.data, "data_part": entry.data_part}))
            return {"parts": [], "columns": read_beginning(options).accounts[0].columns}
        except ProblemError as refused:  # the summary of the data says why
            return {name: refused.problem.params.get(name, []) for name in ("parts", "columns")}


class MixBox:
    """The form's `mix`."""

    def __init__(self, form: Form, changed: Signal) -> None:
        self._context = form.context
        words = form.context.words
        with gr.Accordion(words("ui.form.mixing"), open=False):
            self._slots = [_Slot(form.context, number) for number in range(1, _SLOTS + 1)]
            self._further = form.add("mix", lines=2, max_lines=8, info=None, visible=False)
            upload = gr.UploadButton(words("ui.form.add_file"), size="sm", file_count="multiple")
        form.composites["mix"] = self
        self.controls = [*(control for slot in self._slots for control in slot.controls), self._further]
        self.pickers = [slot.source for slot in self._slots]
        self.outputs = {*self.controls, *(slot.section for slot in self._slots)}
        for slot, following in zip(self._slots, [*self._slots[1:], None], strict=True):
            slot.connect(changed, following)
        upload.upload(self._add, {upload, *self.controls}, self.outputs, **QUIET).then(
            changed.sent, None, {changed.output}, **QUIET
        )
        self._upload = upload

    def read(self, data: Updates) -> list[str]:
        entries = [slot.entry(data) for slot in self._slots]
        return [entry.written() for entry in entries if entry.data] + data[self._further].strip().splitlines()

    def filled(self, value: list[str]) -> Updates:
        entries = [MixEntry.parse(entry) for entry in value[:_SLOTS]]
        further = "\n".join(value[_SLOTS:])
        updates: Updates = {self._further: gr.update(value=further, visible=bool(further))}
        for number, slot in enumerate(self._slots):
            entry = entries[number] if number < len(entries) else MixEntry("")
            updates |= dict(zip(slot.controls, entry, strict=True))
            updates[slot.source] = gr.update(choices=self._files(), value=entry.data)
            updates[slot.section] = gr.update(visible=number <= len(entries))
        return updates

    def refresh(self) -> Updates:
        files = self._files()
        return {picker: gr.update(choices=files) for picker in self.pickers}

    def _files(self) -> choices.Choices:
        return choices.saved_data(self._context, _NO_FILE)

    def _add(self, data: Updates) -> Updates:
        """Puts each upload into a free slot. The others are left alone, as the user may be typing in them."""
        kept = [str(self._context.manager.workspace.keep_dataset(Path(upload))) for upload in data[self._upload]]
        free = [slot for slot in self._slots if not slot.entry(data).data]
        updates: Updates = {}
        for slot, file in zip(free, kept, strict=False):
            updates |= dict.fromkeys(slot.controls, "") | {slot.section: gr.update(visible=True)}
            updates[slot.source] = gr.update(choices=self._files(), value=file)
        if left := kept[len(free) :]:
            updates[self._further] = gr.update(value="\n".join([data[self._further], *left]).strip(), visible=True)
        return updates
