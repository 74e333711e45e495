"""The Deploy tab."""

import gradio as gr

from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.verify.spec import VerifySpec
from webui.serve.registry import engines
from webui.ui import choices
from webui.ui.keys import KeysBox
from webui.ui.widgets import Context, Form, Updates, live_panel, two_columns


class DeployTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form, other = Form(DeploySpec, context), Form(VerifySpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.form.add("name")
            self.form.add("engine", info=self._engines())
            self.form.add_start("ui.form.deploy")
            with gr.Accordion(words("ui.form.more"), open=False):
                self.adapters = self.form.add("adapters", choices=[], multiselect=True, value=[])
                self.form.add_rest()
            KeysBox(context)
            with gr.Accordion(words("ui.form.check_other"), open=False):
                other.add_rest()
                other.add_start("ui.form.verify", "secondary")
        with right:
            self.panel = live_panel("deploy")
        self.refreshed = [self.model, self.adapters]
        self.form.on_submit(self.panel)
        other.on_submit(self.panel)

    def _engines(self) -> str:
        """Which are missing. Choosing one says how to install it."""
        missing = [engine.title for engine in engines().values() if not engine.is_installed()]
        help_ = self.context.words.field(DeploySpec, "engine")[1]
        return f"{help_} {self.context.words('ui.form.missing', names=', '.join(missing))}" if missing else help_

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context)
        value = choices.keep_or_first(data[self.model], models)
        return {
            self.model: gr.update(choices=models + choices.suggested(self.context), value=value),
            self.adapters: gr.update(choices=choices.made_here(self.context, whole=False)),
        }

    def fill(self, model: str) -> Updates:
        # A name left from another model would replace that deployment.
        return self.refresh({self.model: model}) | {self.form.controls["name"]: "", self.adapters: []}
