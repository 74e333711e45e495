"""The Deploy tab."""

import gradio as gr

from webui.specs import DeploySpec, VerifySpec
from webui.ui import choices
from webui.ui.widgets import Context, Form, Updates, live_panel, notice_area


class DeployTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form, other = Form(DeploySpec, context), Form(VerifySpec, context)
        with gr.Row(elem_classes="tp-split"):
            with gr.Column(scale=2, min_width=300, elem_classes="tp-form"):
                self.model = self.form.add("model", choices=[])
                self.form.add("name")
                notice = notice_area()
                start = gr.Button(words("ui.form.deploy"), variant="primary")
                with gr.Accordion(words("ui.form.more"), open=False):
                    self.form.add_rest()
                with gr.Accordion(words("ui.form.check_other"), open=False):
                    other.add_rest()
                    other_notice = notice_area()
                    check = gr.Button(words("ui.form.verify"))
            with gr.Column(scale=4, min_width=300):
                self.panel = live_panel("deploy")
        self.form.on_submit(start, notice, self.panel)
        other.on_submit(check, other_notice, self.panel)

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context)
        value = choices.keep_or_first(data[self.model], models)
        return {self.model: gr.update(choices=models + choices.suggested(self.context), value=value)}

    def fill(self, model: str) -> Updates:
        # A name left from another model would replace that deployment.
        return self.refresh({self.model: model}) | {self.form.controls["name"]: ""}
