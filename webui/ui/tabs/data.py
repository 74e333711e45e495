"""The Train tab's data: the drop box, the samples, the pickers, and how the file was read."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from webui.actions.config_file import read_training_config
from webui.core.fields import as_name
from webui.core.problems import Problem, ProblemError, parse
from webui.data import identity
from webui.data.dataset import read_beginning
from webui.data.sources import documents
from webui.data.sources.opening import SHEET_SEPARATOR
from webui.training.config import PreviewOptions, TrainSpec
from webui.ui import choices, reject_links
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.starters import STARTER_OPTIONS, starter_spec
from webui.ui.tabs.columns import ColumnPickers
from webui.ui.tabs.generate import TeacherBox
from webui.ui.tabs.mixing import MixBox
from webui.ui.tabs.preview import MEMORY_FIELDS, PreviewBox
from webui.ui.widgets import QUIET, Signal, Updates, notice_area, returning

# Like the columns, these describe one file, and are folded out of sight.
_FILE_FIELDS = ("encoding", "data_rows", "skip_bad_rows", "eval_data")
_SAMPLE_FILES = [options["data"] for options in STARTER_OPTIONS.values() if options["data"]]
_TOO_MANY_BAD_ROWS = "bad_row.many"
_IS_NO_TABLE = ("unreadable_data.format", "no_rows.no_files")
_LACKS_ANSWERS = ("unreadable_data.columns", "no_rows.all_bad", "ambiguous_columns.layout")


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
            self._upload = gr.File(show_label=False, height=84, elem_classes="tp-upload")
            with gr.Row(elem_classes="tp-starters") as self._starters:
                self._starter_buttons = {
                    name: gr.Button(words(f"ui.starter.{name}"), size="sm", elem_classes="tp-link", min_width=0)
                    for name in STARTER_OPTIONS
                }
            self._config_account = notice_area()  # of what a dropped YAML file gave
            self.data = form.add("data", choices=self.files(), value="", info=None)
            self._summary = notice_area()
            self._skip = gr.Button(words("ui.rejects.skip"), size="sm", visible=False)
        with gr.Row(visible=False) as self._part_picker:
            self._part = form.add("data_part", choices=[], info=None)
        self._sheets = gr.CheckboxGroup([], label=words("ui.form.sheets"), visible=False, interactive=True)
        self._workbook = gr.State("")  # what stands before the sheets in the part, if the workbook is in a folder
        self.teacher = TeacherBox(context)
        self._columns = ColumnPickers(form)
        self._settled_path = gr.Textbox("", visible=False)  # the file that the folded settings were made for
        self._changed = Signal()

    def add_sections(self) -> None:
        self.mix = MixBox(self.form, self._changed)
        with gr.Accordion(self.context.words("ui.form.identity"), open=False) as self._identity:
            self.form.add_row(("identity_name", "identity_author", "identity_name_zh", "identity_author_zh"))
            self.form.add("identity_rows")
        self._columns.add_reading()

    def files(self, first: str = "") -> choices.Choices:
        """Returns the drop-down's choices. `first` is among them, if it is a sample or one of the workspace's files."""
        is_kept = Path(first).parent.parent == self.context.manager.workspace.datasets and Path(first).is_file()
        samples = [(Path(file).name, file) for file in _SAMPLE_FILES]
        return choices.saved_data(self.context, "ui.form.no_file", Path(first) if is_kept else None) + samples

    def connect(self, preview: PreviewBox) -> None:
        """Connects the events. Call it once the form has all its controls."""
        form = self.form
        self._preview = preview
        self._watched = (*PreviewOptions.options(), *MEMORY_FIELDS)
        part_pickers = {self._part_picker, self._part, self._sheets, self._workbook}
        pickers = {*part_pickers, self.teacher.section, self.teacher.settings, *self._columns.outputs}
        descriptions = {self._summary, self._skip, preview.area}
        own = {self._upload, self._starters, self._identity, self._config_account}
        own |= {self._settled_path, self._changed.output}
        refusal = {form.notice, form.fix}
        self.outputs = {*form.inputs, *self.mix.outputs, form.name.output, *own, *descriptions, *refusal, *pickers}

        settings: dict[str, Any] = {"outputs": self.outputs, "trigger_mode": "always_last", **QUIET}
        self._upload.upload(self._dropped, [self._upload, self._settled_path], **settings)
        self.data.input(self._picked, [self.data, self._settled_path], **settings)
        for name, button in self._starter_buttons.items():
            button.click(
                partial(self._started_from, name), [form.controls["model"], form.controls["identity_name"]], **settings
            )
        self._part.input(lambda: self._columns.cleared() | self._changed.sent(), None, **settings)
        self._sheets.input(self._sheets_picked, [self._sheets, self._workbook], **settings)
        self._skip.click(self._skip_bad_rows, None, **settings)
        form.fix.click(None, None, [self._summary, self._skip], js=returning("", gr.update(visible=False)), **QUIET)

        inputs = {*form.inputs, self._columns.offered, preview.wanted}
        described = self._changed.then(*self._edit_events()).then(
            self._describe, inputs, {*descriptions, *pickers}, trigger_mode="always_last", **QUIET
        )
        preview.finish_on(described.then)
        for started in (form.started, self.teacher.form.started):
            started.then().then(preview.hidden, preview.wanted, {preview.area}, **QUIET)

    def _edit_events(self) -> list[Any]:
        """Returns the events that mean that the user has finished editing a control that the preview depends on.

        The data and its part are left out, as a change of those first resets other controls.
        """
        watched = dict.fromkeys([*(self.form.controls[name] for name in self._watched), *self.mix.controls])
        controls = [control for control in watched if control not in (self.data, self._part)]
        edits = [box.input if isinstance(box, gr.Checkbox | gr.Dropdown) else box.blur for box in controls]
        enter_keys = [box.submit for box in controls if isinstance(box, gr.Textbox)]
        return edits + enter_keys

    def _settled_on(self, path: str, keeps_settings: bool = False) -> Updates:
        """Returns the updates that forget the earlier file, and every choice that was made for it."""
        return {
            **self._columns.cleared(),
            **self.teacher.hidden(),
            **self.form.without_refusal(),
            **({} if keeps_settings else self.form.defaults(_FILE_FIELDS)),
            **self._changed.sent(),
            self._settled_path: path,
            self._starters: gr.update(visible=not path or path in _SAMPLE_FILES),
            self._config_account: "",
            self._summary: "",
            self._skip: gr.update(visible=False),
            self._part_picker: gr.update(visible=False),
            self._part: None,
            self._sheets: gr.update(visible=False, value=[]),
        }

    def _picked(self, path: str | None, earlier_path: str | None) -> Any:
        """A run without a name of its own is named after its file. Settings from before the first file are its own."""
        path = path or ""
        if path == earlier_path:
            return gr.skip()
        name = self.form.named_after(_name_for(path) if path else "")
        return self._settled_on(path, keeps_settings=earlier_path == "") | name

    def handed(self, path: str, earlier_path: str | None = None) -> Updates:
        """Returns the updates that make this file the data."""
        updates = self._changed.sent() if path == earlier_path else self._picked(path, earlier_path)
        return updates | {self.data: gr.update(choices=self.files(path), value=path), self._upload: None}

    def filled(self, spec: TrainSpec, names: Iterable[str] | None = None) -> Updates:
        """Returns the updates that set these of the form's fields, or all, and the data."""
        data = {self.data: gr.update(choices=self.files(spec.data), value=spec.data), self._upload: None}
        return self._settled_on(spec.data) | self.form.filled(spec, names) | data

    def _started_from(self, starter: str, model: str, identity_name: str) -> Updates:
        spec = starter_spec(starter, model)
        fields = spec.model_fields_set - {"name"}
        if identity_name == STARTER_OPTIONS["identity"]["identity_name"]:  # it was left by that sample
            fields |= {"identity_name", "identity_author"}
        opened = {self._identity: gr.update(open=True)} if spec.identity_name else {}
        return self.filled(spec, fields) | self.form.named_after(spec.name) | opened

    def _sheets_picked(self, sheets: list[str], workbook: str) -> Updates:
        return self._columns.cleared() | self._changed.sent() | {self._part: workbook + SHEET_SEPARATOR.join(sheets)}

    def _skip_bad_rows(self) -> Updates:
        return {self.form.controls["skip_bad_rows"]: True} | self.form.without_refusal() | self._changed.sent()

    def _dropped(self, upload: str, earlier_path: str) -> Updates:
        if not upload.lower().endswith((".yaml", ".yml")):
            return self.handed(str(self.context.manager.workspace.keep_dataset(Path(upload))), earlier_path)
        try:
            values, account = read_training_config(Path(upload), may_read_data=False)  # its paths are not yet confined
            spec = parse(TrainSpec, dict.fromkeys(("model", "data", "name"), "a") | values, self.context.words)
        except ProblemError as refused:
            return {self._upload: None, self._config_account: self.context.refusal(refused)}
        given = [field for field in self.form.controls if values.get(field)]
        filled = self.filled(spec, given) if "data" in given else self.form.filled(spec, given) | self._changed.sent()
        notice = self.context.panels.notice([account]) if account else ""
        return filled | {self._upload: None, self._config_account: notice}

    def _describe(self, data: Updates) -> Updates:
        context = self.context
        all_values = self.form.values(data)
        values = {name: all_values[name] for name in self._watched}
        offered = data[self._columns.offered]
        wanted = data[self._preview.wanted]
        if not (values["data"] or values["identity_name"]):
            return {self._summary: "", self._skip: gr.update(visible=False)} | self._preview.hidden(wanted)
        options = None
        try:
            preview_values = {name: values[name] for name in PreviewOptions.options()}
            options = context.confined(parse(PreviewOptions, preview_values, context.words))
            identity.require_name(options)
            beginning = read_beginning(options)
            updates = self._preview.begun(wanted, beginning, options, values)
        except ProblemError as refused:
            return self._preview.hidden(wanted) | self._refused(refused, options, values, offered)

        if options.data:
            main = beginning.accounts[0]
            updates |= self._columns.offer(main.columns, main.needs_a_look, values, offered)
            if not any(row.teacher for row in beginning.rows[:1]):
                updates |= self.teacher.shown(is_needed=any(row.text for row in beginning.rows[:1]))
        has_rejects = any(account.left_out for account in beginning.accounts)
        rejects_token = reject_links.make_token(options, context.manager.workspace) if has_rejects else None
        summary = context.panels.data_overview(beginning, rejects_token)
        return updates | {self._summary: summary, self._skip: gr.update(visible=False)}

    def _refused(
        self, refused: ProblemError, options: PreviewOptions | None, values: dict[str, Any], offered: Any
    ) -> Updates:
        """Returns the updates that say why the data can't be read, and show the controls that lead on."""
        context = self.context
        problem = refused.problem
        document_count = _count_documents(values["data"], problem)
        summary = context.refusal(refused)
        if document_count:
            summary = context.remark("ui.generate.documents_chosen", count=document_count)
        may_skip = problem.key == _TOO_MANY_BAD_ROWS
        if may_skip and options:
            summary += context.panels.rejects_link(reject_links.make_token(options, context.manager.workspace))
        return {
            **self._pickers_for(problem, values, offered),
            **self.teacher.shown(is_needed=bool(document_count) or problem.key in _LACKS_ANSWERS),
            self._summary: summary,
            self._skip: gr.update(visible=may_skip),
        }

    def _pickers_for(self, refusal: Problem, values: dict[str, Any], offered: Any) -> Updates:
        """Returns the updates that show a picker, if the data was refused because it can be read in several ways."""
        if refusal.key == "ambiguous_part.sheets":
            is_in_folder = refusal.params["file"] != Path(values["data"]).name
            file, _, _ = (values["data_part"] or "").partition("::")
            sheets = gr.update(visible=True, choices=refusal.params["parts"], value=[])
            return {self._sheets: sheets, self._workbook: f"{file}::" if is_in_folder else ""}
        if refusal.code == "ambiguous_part":
            parts = gr.update(choices=refusal.params["parts"], value=None)
            return {self._part_picker: gr.update(visible=True), self._part: parts}
        return self._columns.after_refusal(refusal, values, offered)
