"""The Settings tab: where models come from, and whether this machine is ready."""

import gradio as gr

from webui.actions import doctor
from webui.core.problems import ProblemError
from webui.system import access
from webui.system.access import HubOptions
from webui.ui.widgets import QUIET, Context, Form, Updates, notice_area, two_columns


class SettingsTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(HubOptions, context)
        left, right = two_columns()
        with left:
            form.add_rest()
            self.token = gr.Textbox(
                label=words("ui.settings.token"), info=words("ui.settings.token_help"), type="password"
            )
            self.notice = notice_area()
            save = gr.Button(words("ui.settings.save"), variant="primary")
            forget = gr.Button(words("ui.settings.forget"), size="sm")
        with right:
            self.findings = gr.HTML(context.panels.doctor(None), js_on_load=None, apply_default_css=False)
            examine = gr.Button(words("ui.doctor.run"))
        self.refreshed = list(form.controls.values())
        inputs, outputs = {*form.controls.values(), self.token}, {self.notice, self.token}
        save.click(lambda data: self._save(data, data[self.token].strip() or None), inputs, outputs, **QUIET)
        forget.click(lambda data: self._save(data, ""), inputs, outputs, **QUIET)
        examine.click(lambda: context.panels.doctor([]), None, self.findings, **QUIET).then(
            lambda: context.panels.doctor(doctor.examine(context.manager.workspace)), None, self.findings, **QUIET
        )

    def _save(self, data: Updates, token: str | None) -> Updates:
        context = self.context
        try:
            access.remember(context.manager.workspace, self.form.read(data), token)
        except ProblemError as refused:
            return {self.notice: context.panels.notice([refused.problem])}
        return {self.token: "", self.notice: context.panels.remark(context.words("ui.settings.saved"))}

    def refresh(self, _: Updates) -> Updates:
        return self.form.filled(HubOptions.model_validate(self.context.manager.workspace.setting("hub") or {}))
