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
from webui.ui.widgets import QUIET, Autofill, Updates, notice_area, two_columns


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
            self._used_token = Autofill(self.token)
            self.notice = notice_area()
            self._token_state = notice_area()
            save = gr.Button(words("ui.settings.save"), variant="primary")
            forget = gr.Button(words("ui.settings.forget"), size="sm")
            self._add_server_keys()
        with right:
            self.findings = gr.HTML(context.panels.doctor(None), js_on_load=None, apply_default_css=False)
            examine = gr.Button(words("ui.doctor.run"))
        self.refreshed = [*self.form.controls.values(), self.servers, self._token_state, self.notice]
        inputs = {*self.form.controls.values(), self.token}
        outputs = {self.notice, self._token_state, self._used_token.output}

        save.click(self._save, inputs, outputs, **QUIET)
        forget.click(self._forget_token, None, outputs, **QUIET)
        shown_as_busy = examine.click(lambda: context.panels.doctor([]), None, self.findings, **QUIET)
        shown_as_busy.then(self._examine, None, self.findings, **QUIET)

    def _add_server_keys(self) -> None:
        words = self.context.words
        self.server = gr.Textbox(label=words("ui.settings.server"), placeholder="https://api.openai.com/v1")
        self.key = gr.Textbox(label=words("ui.settings.key"), info=words("ui.settings.key_help"), type="password")
        self._used_key = Autofill(self.key)
        self.servers = notice_area()
        save = gr.Button(words("ui.settings.save_key"))
        save.click(self._save_key, {self.server, self.key}, {self.servers, self._used_key.output}, **QUIET)

    def _save_key(self, data: Updates) -> Updates:
        try:
            url = checked_url(data[self.server].strip())
        except ProblemError as refused:
            return {self.servers: self.context.refusal(refused)}
        save_server_key(url, data[self.key].strip(), self.context.manager.workspace)
        return self._used_key.offer("", replacing=data[self.key]) | {self.servers: self._servers_with_keys()}

    def _servers_with_keys(self) -> str:
        servers = servers_with_keys(self.context.manager.workspace)
        return self.context.remark(
            "ui.settings.servers" if servers else "ui.settings.no_keys", servers=", ".join(servers)
        )

    def _examine(self) -> str:
        return self.context.panels.doctor(doctor.examine(self.context.manager.workspace))

    def _save(self, data: Updates) -> Updates:
        try:
            access.remember(self.context.manager.workspace, self.form.read(data), data[self.token].strip())
        except ProblemError as refused:
            return {self.notice: self.context.refusal(refused)}
        saved = {self.notice: self.context.remark("ui.settings.saved")}
        return saved | self._about_token() | self._used_token.offer("", replacing=data[self.token])

    def _forget_token(self) -> Updates:
        access.forget_token(self.context.manager.workspace)
        return {self.notice: ""} | self._about_token()

    def _about_token(self) -> Updates:
        origin = access.token_origin(self.context.manager.workspace)
        return {self._token_state: self.context.remark(f"ui.settings.token_{origin}")}

    def refresh(self, _: Updates) -> Updates:
        stored = HubOptions.model_validate(self.context.manager.workspace.setting("hub") or {})
        return (
            self.form.filled(stored) | self._about_token() | {self.servers: self._servers_with_keys(), self.notice: ""}
        )
