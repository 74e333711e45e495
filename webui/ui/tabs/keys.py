"""The Deploy tab's API keys."""

import gradio as gr

from webui.core.problems import ProblemError, parse
from webui.system.keys import KeyOptions, Keys
from webui.ui.context import Context
from webui.ui.widgets import QUIET, Updates, notice_area


class KeysBox:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self._keys = Keys(context.manager.workspace)
        with gr.Accordion(words("ui.keys.title"), open=False) as box:
            self.notice = notice_area()
            name = gr.Textbox(label=words("ui.keys.name"), value="default", max_lines=1)
            may_train = gr.Checkbox(label=words("ui.keys.may_train"))
            make = gr.Button(words("ui.keys.make"), size="sm")
            self.existing = gr.Dropdown([], label=words("ui.keys.existing"), allow_custom_value=True)
            revoke = gr.Button(words("ui.keys.revoke"), size="sm")
        outputs = {self.notice, self.existing}
        box.expand(self._listed, None, outputs, **QUIET)
        make.click(self._make, [name, may_train], outputs, **QUIET)
        revoke.click(self._revoke, self.existing, outputs, **QUIET)

    def _listed(self) -> Updates:
        names = list(self._keys.all())
        remark = self.context.remark(
            "ui.keys.needed" if self._keys.are_needed else "ui.keys.open", names=", ".join(names) or "–"
        )
        return {self.existing: gr.update(choices=names, value=None), self.notice: remark}

    def _make(self, name: str, may_train: bool) -> Updates:
        try:
            options = parse(KeyOptions, {"name": name}, self.context.words)
            key = self._keys.add(options.name, may_train)
        except ProblemError as refused:
            return {self.notice: self.context.refusal(refused)}
        return self._listed() | {self.notice: self.context.panels.new_key(key)}

    def _revoke(self, name: str | None) -> Updates:
        try:
            self._keys.remove(name or "")
        except ProblemError as refused:
            return {self.notice: self.context.refusal(refused)}
        return self._listed()
