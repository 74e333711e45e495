"""The Settings tab: where models come from, the keys of other servers, and whether this machine is ready."""

import gradio as gr

from webui.actions import doctor
from webui.admission.inputs import checked_url
from webui.core.problems import ProblemError
from webui.system import access
from webui.system.access import HubOptions
from webui.system.server_keys import save_server_key, servers_with_keys
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import QUIET, Updates, notice_area, two_columns


class SettingsTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(HubOptions, context)
        left, right = two_columns()
        with left:
            self.form.add_rest()
            self.token = gr.Textbox(
                label=words("ui.settings.token"), info=words("ui.settings.token_help"), type="password"
            )
            self.notice = notice_area()
            save = gr.Button(words("ui.settings.save"), variant="primary")
            forget = gr.Button(words("ui.settings.forget"), size="sm")
            self._add_server_keys()
        with right:
            self.findings = gr.HTML(context.panels.doctor(None), js_on_load=None, apply_default_css=False)
            examine = gr.Button(words("ui.doctor.run"))
        self.refreshed = [*self.form.controls.values(), self.servers]
        inputs = {*self.form.controls.values(), self.token}
        outputs = {self.notice, self.token}
        save.click(self._save, inputs, outputs, **QUIET)
        forget.click(self._forget_token, inputs, outputs, **QUIET)
        shown_as_busy = examine.click(lambda: context.panels.doctor([]), None, self.findings, **QUIET)
        shown_as_busy.then(self._examine, None, self.findings, **QUIET)

    def _add_server_keys(self) -> None:
        words = self.context.words
        self.server = gr.Textbox(label=words("ui.settings.server"), placeholder="https://api.openai.com/v1")
        self.key = gr.Textbox(label=words("ui.settings.key"), info=words("ui.settings.key_help"), type="password")
        self.servers = notice_area()
        save = gr.Button(words("ui.settings.save_key"))
        save.click(self._save_key, {self.server, self.key}, {self.servers, self.key}, **QUIET)

    def _save_key(self, data: Updates) -> Updates:
        try:
            url = checked_url(data[self.server].strip())
        except ProblemError as refused:
            return {self.servers: self.context.refusal(refused)}
        save_server_key(url, data[self.key].strip(), self.context.manager.workspace)
        return {self.key: "", self.servers: self._servers_with_keys()}

    def _servers_with_keys(self) -> str:
        servers = servers_with_keys(self.context.manager.workspace)
        return self.context.remark("ui.settings.servers", servers=", ".join(servers)) if servers else ""

    def _examine(self) -> str:
        return self.context.panels.doctor(doctor.examine(self.context.manager.workspace))

    def _save(self, data: Updates) -> Updates:
        return self._remember(data, token=data[self.token].strip() or None)

    def _forget_token(self, data: Updates) -> Updates:
        return self._remember(data, token="")

    def _remember(self, data: Updates, token: str | None) -> Updates:
        """Stores the settings. A token of None keeps the stored one, and an empty one removes it."""
        try:
            access.remember(self.context.manager.workspace, self.form.read(data), token)
        except ProblemError as refused:
            return {self.notice: self.context.refusal(refused)}
        return {self.token: "", self.notice: self.context.remark("ui.settings.saved")}

    def refresh(self, _: Updates) -> Updates:
        stored = self.context.manager.workspace.setting("hub") or {}
        return self.form.filled(HubOptions.model_validate(stored)) | {self.servers: self._servers_with_keys()}
