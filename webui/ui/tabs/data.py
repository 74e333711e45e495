"""The Train tab's data: the drop box, the pickers, mixing, and the preview of what will be learned."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from webui.actions.config_file import read_training_config
from webui.core.fields import as_name
from webui.core.problems import Problem, ProblemError, parse
from webui.data.dataset import SAMPLE, read_beginning
from webui.data.report.survey import survey
from webui.data.sources import documents
from webui.data.sources.opening import SHEET_SEPARATOR
from webui.models.locate import identity_of
from webui.training.config import PreviewOptions, TrainSpec
from webui.training.rows.preview import Preview, preview
from webui.ui import reject_links
from webui.ui.context import Context
from webui.ui.form import Form, without_number
from webui.ui.tabs.columns import ColumnPickers
from webui.ui.tabs.generate import TeacherBox
from webui.ui.widgets import QUIET, Updates, notice_area

# Like the columns, these describe one file, and are folded out of sight.
_FILE_FIELDS = ("encoding", "data_rows", "skip_bad_rows", "eval_data")
_TOO_MANY_BAD_ROWS = "bad_row.many"
_IS_NO_TABLE = ("unreadable_data.format", "no_rows.no_files")
_LACKS_ANSWERS = ("unreadable_data.columns", "no_rows.all_bad", "ambiguous_columns.layout")
# Beside the preview's own options, the memory estimate depends on these.
_MEMORY_FIELDS = (
    "deploy",
    "devices",
    "preset",
    "method",
    "quantize",
    "precision",
    "sharding",
    "processes",
    "batch_size",
    "lora_rank",
    "group_size",
    "max_reply_tokens",
)
_preview_lock = Lock()  # a preview is a process that imports transformers, and one edit can ask for the same one twice


@lru_cache(maxsize=32)
def _cached_preview(options_json: str, _content_hash: int, _model_identity: str | None) -> Preview:
    """The last two are only part of the cache's key, so that a file or a model that has changed is previewed again."""
    return preview(PreviewOptions.model_validate_json(options_json))


def _name_for(path: str) -> str:
    file_stem, _, _ = Path(path).name.partition(".")
    return as_name(file_stem)


def _count_documents(data: str, refusal: Problem) -> int:
    """Returns how many documents the data has, if that is why it can't be trained on as it is."""
    if refusal.key not in _IS_NO_TABLE:
        return 0
    try:
        return len(documents.find(data))
    except ProblemError:
        return 0


class DataBox:
    def __init__(self, context: Context, form: Form) -> None:
        self.context = context
        self.form = form
        words = context.words
        with gr.Column(elem_classes="tp-data"):
            self.upload = gr.File(show_label=False, height=84, elem_classes="tp-upload")
            self._config_account = notice_area()  # of what a dropped YAML file gave
            self.summary = notice_area()
            self.skip = gr.Button(words("ui.rejects.skip"), size="sm", visible=False)
            self.sample = gr.Button(words("ui.form.sample"), size="sm", elem_classes="tp-link")
        self.saved = gr.Dropdown([], label=words("ui.form.saved"), visible=False, allow_custom_value=True)
        with gr.Row(visible=False) as self.part_picker:
            self.part = form.add("data_part", choices=[], info=None)
        self.sheets = gr.CheckboxGroup([], label=words("ui.form.sheets"), visible=False, interactive=True)
        self._workbook = gr.State("")  # what stands before the sheets in the part, if the workbook is in a folder
        self.teacher = TeacherBox(context)
        self.columns = ColumnPickers(form)
        self._described_path = gr.State("")
        self._latest_request: dict[str | None, object] = {}  # by browser session

    def add_mixing(self) -> None:
        words = self.context.words
        with gr.Accordion(words("ui.form.mixing"), open=False):
            self.form.add_row(("identity_name", "identity_author"))
            self.form.add_row(("identity_rows", "data_rows"))
            with gr.Accordion(words("ui.form.in_chinese"), open=False):
                self.form.add_row(("identity_name_zh", "identity_author_zh"))
            self.mix = self.form.add("mix", lines=2, max_lines=8)
            self.mix_upload = gr.UploadButton(words("ui.form.add_file"), size="sm", file_count="multiple")

    def add_settings(self) -> None:
        with gr.Accordion(self.context.words("ui.form.reading"), open=False):
            for name in ("data", "eval_data", "encoding", "skip_bad_rows"):
                self.form.add(name)

    def connect(self, preview_area: gr.HTML, free_name: Callable[[str], str]) -> None:
        """Connects the events. Call it once the form has all its controls."""
        self.preview_area = preview_area
        self._free_name = free_name
        self.data = self.form.controls["data"]
        self.name = self.form.controls["name"]
        self._watched = {name: self.form.controls[name] for name in (*PreviewOptions.options(), *_MEMORY_FIELDS)}

        part_pickers = {self.part_picker, self.part, self.sheets, self._workbook}
        pickers = {*part_pickers, self.teacher.section, *self.columns.outputs}
        file_settings = {self.form.controls[name] for name in _FILE_FIELDS}
        descriptions = {self.summary, self.skip, self._described_path, preview_area}
        refusal = {self.form.notice, self.form.fix}
        choice_outputs = {self.data, self.name, self.sample, *descriptions, *refusal, *pickers, *file_settings}
        self.outputs = {*choice_outputs, self.saved, self.upload}
        drop_outputs = {*self.outputs, *self.form.controls.values(), self._config_account}
        present = [self.name, self.data]
        path_edits = [self.data.blur, self.data.submit]
        data_changes = [
            self.saved.select(self.chosen, [self.saved, *present], choice_outputs, **QUIET),
            self.upload.upload(self._dropped, [self.upload, *present], drop_outputs, **QUIET),
            self.sample.click(partial(self._uploaded, str(SAMPLE)), present, choice_outputs, **QUIET),
            self.upload.clear(self._removed, present, choice_outputs, **QUIET),
            gr.on(path_edits, self._path_typed, [self.data, self._described_path], choice_outputs, **QUIET),
            self.part.input(self.columns.cleared, None, self.columns.outputs, **QUIET),
            self.sheets.input(
                self._sheets_picked, [self.sheets, self._workbook], pickers, trigger_mode="always_last", **QUIET
            ),
            self.skip.click(self._skip_bad_rows, None, {*file_settings, *refusal}, **QUIET),
            self.mix_upload.upload(self._mixed_in, [self.mix_upload, self.mix], self.mix, **QUIET),
        ]
        self.form.fix.click(lambda: ("", gr.update(visible=False)), None, [self.summary, self.skip], **QUIET)
        self._describe_settings: dict[str, Any] = {
            "inputs": {*self._watched.values(), self.columns.offered},
            "outputs": {*descriptions, *pickers},
            "trigger_mode": "multiple",
            **QUIET,
        }
        gr.on(self._edit_events(), self._describe, **self._describe_settings)
        for change in data_changes:
            self.describe_after(change)

    def _edit_events(self) -> list[Any]:
        """Returns the events that mean that the user has finished editing a control that the preview depends on.

        The data and its part are left out, as a change of those first resets other controls.
        """
        controls = [control for control in self._watched.values() if control not in (self.data, self.part)]
        edits = [box.input if isinstance(box, gr.Checkbox | gr.Dropdown) else box.blur for box in controls]
        enter_keys = [box.submit for box in controls if isinstance(box, gr.Textbox)]
        return edits + enter_keys

    def describe_after(self, event: Any) -> None:
        event.then(self._describe, **self._describe_settings)

    def describe_if_new(self, event: Any) -> None:
        """Describes the data after an event that only now and then brings another file."""

        def describe(data: Updates, request: gr.Request) -> Iterator[Updates]:
            if data[self.data] == data[self._described_path]:
                yield {self.summary: gr.skip()}
            else:
                yield from self._describe(data, request)

        inputs = {*self._describe_settings["inputs"], self._described_path}
        event.then(describe, **self._describe_settings | {"inputs": inputs})

    def hide_preview(self, request: gr.Request) -> Updates:
        """Hides the preview, and cancels one that is still on its way."""
        self._latest_request.pop(request.session_hash, None)
        return {self.preview_area: ""}

    def _without_description(self) -> Updates:
        return {
            **self.columns.cleared(),
            **self.teacher.hidden(),
            **self.form.without_refusal(),
            self.summary: "",
            self._described_path: "",
            self.skip: gr.update(visible=False),
            self.preview_area: "",
            self.part_picker: gr.update(visible=False),
            self.part: None,
            self.sheets: gr.update(visible=False, value=[]),
        }

    def _sheets_picked(self, sheets: list[str], workbook: str) -> Updates:
        return self.columns.cleared() | {self.part: workbook + SHEET_SEPARATOR.join(sheets)}

    def cleared(self) -> Updates:
        """Returns the updates that forget the file, and every choice that was made for it."""
        emptied = {self.data: "", self.sample: gr.update(visible=True)}
        return self._without_description() | self.form.defaults(_FILE_FIELDS) | emptied

    def _removed(self, name: str, path: str) -> Updates:
        is_named_after_file = without_number(name) == without_number(_name_for(path))
        return self.cleared() | {self.name: "" if is_named_after_file else name}

    def _path_typed(self, path: str, described_path: str) -> Any:
        if described_path in ("", path):
            return gr.skip()
        return self._without_description() | self.form.defaults(_FILE_FIELDS)

    def chosen(self, path: str, name: str = "", earlier_path: str | None = None) -> Updates:
        """Returns the updates that make this file the data. A run without a name of its own is named after it."""
        is_first_file = earlier_path == ""  # so any settings were made for this one
        updates = self._without_description() if is_first_file else self._removed(name, earlier_path or "")
        return updates | {
            self.data: path,
            self.name: updates.get(self.name, name) or self._free_name(_name_for(path)),
            self.sample: gr.update(visible=False),
        }

    def handed(self, path: str) -> Updates:
        """Returns the updates that make a file from elsewhere on the page the data."""
        return self.chosen(path) | {self.upload: None}

    def _skip_bad_rows(self) -> Updates:
        return {self.form.controls["skip_bad_rows"]: True} | self.form.without_refusal()

    def _keep(self, upload: str) -> str:
        return str(self.context.manager.workspace.keep_dataset(Path(upload)))

    def _uploaded(self, upload: str, name: str, earlier_path: str) -> Updates:
        return self.chosen(self._keep(upload), name, earlier_path)

    def _dropped(self, upload: str, name: str, earlier_path: str) -> Updates:
        if not upload.lower().endswith((".yaml", ".yml")):
            return self._uploaded(upload, name, earlier_path) | {self._config_account: ""}
        try:
            values, account = read_training_config(Path(upload), may_read_data=False)  # its paths are not yet confined
            spec = parse(TrainSpec, dict.fromkeys(("model", "data", "name"), "a") | values, self.context.words)
        except ProblemError as refused:
            return {self.upload: None, self._config_account: self.context.refusal(refused)}
        filled = self.form.filled(spec)
        given = {control: filled[control] for field, control in self.form.controls.items() if values.get(field)}
        notice = self.context.panels.notice([account]) if account else ""
        without_earlier_file = self.cleared() if values.get("data") else {}
        return without_earlier_file | given | {self.upload: None, self._config_account: notice}

    def _mixed_in(self, uploads: list[str], mix: str) -> str:
        kept = [self._keep(upload) for upload in uploads]
        return "\n".join([*mix.strip().splitlines(), *kept])

    def _describe(self, data: Updates, request: gr.Request) -> Iterator[Updates]:
        """Yields the data's descriptions, until the same browser asks for newer ones."""
        this_request = object()
        self._latest_request[request.session_hash] = this_request

        def is_wanted() -> bool:
            return self._latest_request.get(request.session_hash) is this_request

        values = {name: data[control] for name, control in self._watched.items()}
        for updates in self._descriptions(values, data[self.columns.offered], is_wanted):
            if not is_wanted():
                break
            yield updates | {self._described_path: values["data"]}
        if is_wanted():
            del self._latest_request[request.session_hash]
        else:  # Gradio ends by sending a generator's last updates again, and empties every output if it had none
            yield {self.summary: gr.skip()}

    def _descriptions(self, values: dict[str, Any], offered: Any, is_wanted: Callable[[], bool]) -> Iterator[Updates]:
        """Yields how the data reads, at once, and some seconds later its tokens and the memory estimate."""
        context = self.context
        panels = context.panels
        if not (values["data"] or values["identity_name"]):
            yield {self.summary: "", self.skip: gr.update(visible=False), self.preview_area: ""}
            return
        workspace = context.manager.workspace
        try:
            preview_values = {name: values[name] for name in PreviewOptions.options()}
            options = context.confined(parse(PreviewOptions, preview_values, context.words))
            beginning = read_beginning(options)
            surveyed = survey(beginning, options)
        except ProblemError as refused:
            pickers = self._pickers_for(refused.problem, values, offered)
            summary = context.refusal(refused)
            document_count = _count_documents(values["data"], refused.problem)
            if document_count:
                summary = context.remark("ui.generate.documents_chosen", count=document_count)
            pickers |= self.teacher.shown(is_needed=bool(document_count) or refused.problem.key in _LACKS_ANSWERS)
            may_skip = refused.problem.key == _TOO_MANY_BAD_ROWS
            if may_skip:
                summary += panels.rejects_link(reject_links.make_token(options, workspace))
            yield {self.summary: summary, self.skip: gr.update(visible=may_skip), self.preview_area: "", **pickers}
            return

        model = Path(options.model or "").name
        main = beginning.accounts[0]
        pickers = self.columns.offer(main.columns, main.needs_a_look, values, offered) if options.data else {}
        if options.data and not any(row.teacher for row in beginning.rows[:1]):
            pickers |= self.teacher.shown(is_needed=any(row.text for row in beginning.rows[:1]))
        has_rejects = any(account.left_out for account in beginning.accounts)
        rejects_token = reject_links.make_token(options, workspace) if has_rejects else None
        yield pickers | {
            self.summary: panels.data_overview(beginning, rejects_token),
            self.skip: gr.update(visible=False),
            self.preview_area: panels.data_preview(surveyed, model),
        }
        try:
            with _preview_lock:
                if not is_wanted():
                    return
                content_hash = hash(tuple(text for row in beginning.rows for text in row.texts))
                model_identity = identity_of(options.model or "", workspace)
                tokens = _cached_preview(options.model_dump_json(), content_hash, model_identity)
            pipeline = tokens.pipeline(parse(TrainSpec, values | {"name": "preview"}, context.words))
            yield {self.preview_area: panels.data_preview(surveyed, model, tokens=tokens, pipeline=pipeline)}
        except ProblemError as failure:
            yield {self.preview_area: panels.data_preview(surveyed, model, failure=failure.problem)}

    def _pickers_for(self, refusal: Problem, values: dict[str, Any], offered: Any) -> Updates:
        """Returns the updates that show a picker, if the data was refused because it can be read in several ways."""
        if refusal.key == "ambiguous_part.sheets":
            is_in_folder = refusal.params["file"] != Path(values["data"]).name
            file, _, _ = (values["data_part"] or "").partition("::")
            sheets = gr.update(visible=True, choices=refusal.params["parts"], value=[])
            return {self.sheets: sheets, self._workbook: f"{file}::" if is_in_folder else ""}
        if refusal.code == "ambiguous_part":
            parts = gr.update(choices=refusal.params["parts"], value=None)
            return {self.part_picker: gr.update(visible=True), self.part: parts}
        return self.columns.after_refusal(refusal, values, offered)
