"""The Train tab."""

from pathlib import Path

import gradio as gr

from webui.actions.rewards import with_new_copy
from webui.kinds.train.admission import MERGED
from webui.models.catalog import default_model
from webui.system.devices import list_devices
from webui.training.config import USUAL_MINUTES, USUAL_REPLAY, TrainSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.tabs.data import DataBox
from webui.ui.tabs.preview import PreviewBox
from webui.ui.tabs.review import ReviewBox
from webui.ui.widgets import QUIET, Updates, live_panel, two_columns

_SECTIONS = {"optimiser": ("optimiser", "adapter"), "memory": ("memory", "machines"), "run": ("run",)}
NAME_SUFFIXES = ("", MERGED)  # a run's name must also be free for its merged model


def _largest_gpu_bytes() -> int:
    return max((device.total_bytes for device in list_devices() if device.is_card), default=0)


class TrainTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(TrainSpec, context, offers_all_cards=True)
        left, right = two_columns()
        with left:
            self.data = DataBox(context, self.form)
            default = default_model(_largest_gpu_bytes())
            self.model = self.form.add("model", choices=choices.suggested(context), value=default)
            with gr.Row():
                self.form.add_name(NAME_SUFFIXES, scale=2, min_width=280)
                self.form.add("preset", info=None)
                self.form.add("devices", info=None)
            with gr.Column(visible=False) as timing:
                self.form.add("time_budget", placeholder=str(USUAL_MINUTES))
            self.form.add("deploy", info=None)
            self.form.add_start("ui.form.train")
            self.data.add_sections()
            with gr.Accordion(words("ui.form.learning"), open=False) as learning:
                replay_switch = gr.Checkbox(label=words("ui.form.stay_general"), interactive=True)
                self.form.add("system", lines=2, max_lines=8)
                self.form.add("objective", info=None)
                with gr.Column(visible=False) as distilling:
                    self.distilled = self.form.add("teacher", choices=choices.suggested(context))
                with gr.Column(visible=False) as rewarding:
                    rewards = self.form.add("reward", lines=2)
                    reward_upload = gr.UploadButton(words("ui.reward.add_file"), size="sm", file_types=[".py"])
                    self.form.add_row(("group_size", "max_reply_tokens", "reward_timeout"))
                    self.form.add_row(("judge_url", "judge_model"))
                self.form.add("method")
            for title, groups in _SECTIONS.items():
                self.form.add_group(title, *groups)
            with learning:
                self.form.add_rest()
        with right:
            preview = PreviewBox(context)
            self.review = ReviewBox(context)
            self.panel = live_panel("train")

        teacher_box = self.data.teacher
        self.refreshed = [self.model, self.data.data, teacher_box.teacher, self.distilled, *self.data.mix.pickers]
        self.form.show_with("preset", "timed", timing, ("time_budget",))
        self.form.show_with("objective", "distill", distilling, ("teacher",))
        self.form.show_with("objective", "grpo", rewarding, ("reward", "judge_url", "judge_model"))
        reward_upload.upload(self._with_reward_file, [reward_upload, rewards], rewards, **QUIET)
        self.form.connect_switch(replay_switch, "replay", USUAL_REPLAY)
        self.form.on_submit(self.panel)
        teacher_box.connect(self.form, self.panel)
        self.data.connect(preview)
        self.review.connect(self.panel, self.data)

    def _models(self) -> choices.Choices:
        return choices.suggested(self.context) + choices.made_here(self.context, with_exports=False)

    def refresh(self, data: Updates) -> Updates:
        models = self._models()
        return self.data.mix.refresh() | {
            self.model: gr.update(choices=models),
            self.distilled: gr.update(choices=models),
            self.data.teacher.teacher: gr.update(choices=choices.teachers(self.context)),
            self.data.data: gr.update(choices=self.data.files(data[self.data.data] or "")),
        }

    def clone(self, spec: TrainSpec) -> Updates:
        """Returns the updates that fill the form with an earlier run's spec, under a new name."""
        preset = "timed" if spec.time_budget else spec.preset  # or its minutes would be hidden
        return self.data.filled(spec.changed(name=self.context.next_name(spec.name, NAME_SUFFIXES), preset=preset))

    def going_on_from(self, model: str | None, file: str, objective: str) -> Updates:
        """Returns the updates that train a model further, on corrections of its replies."""
        updates = self.data.handed(file) | {self.form.controls["objective"]: objective}
        return updates | {self.model: gr.update(choices=self._models(), value=model)} if model else updates

    def _with_reward_file(self, upload: str, rewards: str) -> str:
        """A file takes the place of an earlier one of its name."""
        kept = self.context.manager.workspace.keep_dataset(Path(upload))
        lines = [with_new_copy(line, kept.name, kept) for line in rewards.strip().splitlines()]
        return "\n".join(lines if any(str(kept) in line for line in lines) else [*lines, str(kept)])
