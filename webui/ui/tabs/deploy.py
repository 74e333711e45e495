"""The Deploy tab."""

import gradio as gr

from webui.data.options import ReadingOptions
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.update.spec import UpdateSpec
from webui.serve.registry import engines
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.tabs.keys import KeysBox
from webui.ui.widgets import Updates, live_panel, two_columns

_NO_GATE = "ui.form.none"
_OF_ONE_NAME = ("target_accuracy", "gate", "gate_score", "log_requests", "stop_logging")


class DeployTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(DeploySpec, context, offers_all_cards=True)
        update_form = Form(UpdateSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.form.add("name")
            self.form.add("engine", info=self._engine_help())
            self.form.add_start("ui.form.deploy")
            with gr.Accordion(words("ui.form.more"), open=False):
                self.adapters = self.form.add("adapters", choices=[], multiselect=True, value=[])
                self.form.add("target_accuracy")
                self._gate = self.form.add_file("gate", blank=_NO_GATE)
                self.form.add("gate_score")
                self.form.add_rest()
            KeysBox(context)
        with right:
            # A deployment's own button opens it.
            with gr.Column(visible=False, elem_id="update", elem_classes="tp-card") as self._updating:
                self._update_name = update_form.add("name", interactive=False, info=None)
                self._update_data = update_form.add_file("data")
                update_form.add_start("ui.update.start")
                with gr.Accordion(words("ui.form.reading"), open=False):
                    update_form.add_rest()
            self.panel = live_panel("deploy")
        self.refreshed = [self.model, self.adapters, self._gate]
        self.form.on_submit(self.panel)
        self.form.forget_with("model", ("adapters", "max_length", "engine_flags", "force"))
        self.form.forget_with("name", _OF_ONE_NAME)
        self.form.forget_with("model", _OF_ONE_NAME, unless="name")  # a blank name is the model's
        update_form.on_submit(self.panel)
        update_form.forget_with("data", (*ReadingOptions.options(), "encoding"))
        self.update_form = update_form
        self.update_outputs = [self._updating, self._update_name, self._update_data]

    def update_of(self, name: str) -> Updates:
        return {
            self._updating: gr.update(visible=True),
            self._update_name: name,
            self._update_data: gr.update(choices=choices.saved_data(self.context), value=None),
        }

    def _engine_help(self) -> str:
        """Returns the field's help, with the engines that are missing. Choosing one says how to install it."""
        words = self.context.words
        _, help_ = words.field(DeploySpec, "engine")
        missing = [engine.title for engine in engines().values() if not engine.is_installed()]
        if not missing:
            return help_
        return f"{help_} {words('ui.form.missing', names=', '.join(missing))}"

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context)
        chosen = choices.listing(models, data[self.model], self.context)
        return {
            self.model: chosen | {"choices": models + choices.suggested(self.context)},
            self._gate: gr.update(choices=choices.saved_data(self.context, _NO_GATE)),
            self.adapters: gr.update(choices=choices.made_here(self.context, only_adapters=True)),
        }

    def fill(self, model: str) -> Updates:
        # A name left from another model would replace that deployment.
        return self.refresh({self.model: model}) | self.form.defaults(("name", "adapters", *_OF_ONE_NAME))
