"""What a training reports. Its losses, scores and counts are among the job's metrics."""

from typing import Self

from pydantic import BaseModel

from webui.core.events import State
from webui.core.i18n import Translator
from webui.core.problems import Problem, warning
from webui.data.conversation import Conversation
from webui.data.reply_form import ReplyForm
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.scorer import score_title
from webui.evaluation.confidence import Coverage
from webui.evaluation.outcome import BASE, Baseline
from webui.system.slurm import SlurmJob
from webui.training.analysis.advice import Advice
from webui.training.grpo.samples import FLAT_GROUPS, HELD_OUT_SCORE, REPLY_TOKENS, REWARD, REWARD_PREFIX, ShownGroup
from webui.training.race.standings import Race
from webui.verify.result import CheckedResult, reply_lines

FINDINGS_FILE = "findings.json"  # a part of the result, which a job that is resumed during its check reports again
TEACHER_FILE = "teacher.json"  # the identity of the teacher that was distilled
_SHOWN_CHARACTERS = 500


class Mistake(BaseModel):
    """A held-out row that the model gets wrong."""

    prompt: str
    wanted: str
    reply: str

    @classmethod
    def of(cls, row: Conversation, reply: str) -> Self:
        texts = {"prompt": row.question_text, "wanted": expected_answer(row), "reply": reply}
        return cls(**{name: text[:_SHOWN_CHARACTERS] for name, text in texts.items()})


class TrainResult(CheckedResult):
    metric: str | None = None  # that the task's score is in
    score_curve: list[tuple[int, float]] = []  # by step
    baselines: list[Baseline] = []  # the best first
    was_tuned_before: bool = False  # so its "base_score" is no score without tuning
    reply_form: ReplyForm | None = None
    coverage: Coverage | None = None
    mistakes: list[Mistake] = []
    race: Race | None = None
    doubted_rows: int = 0
    advice: Advice | None = None
    labelled_by: list[str] = []  # the models that wrote some of the rows' answers
    labelled_in: str | None = None  # the job that wrote most of those, as the file says
    scores_agreement: bool = False  # some held-out rows are among them
    slurm: SlurmJob | None = None
    # Of a training by reward:
    trial: list[ShownGroup] = []
    extremes: ShownGroup | None = None  # the best and the worst reply to a prompt of the latest step
    may_be_gamed: bool = False

    def slurm_line(self, words: Translator) -> str:
        if self.slurm is None:
            return ""
        return words("ui.slurm.waiting" if self.slurm.place else "ui.slurm.job", **dict(self.slurm))

    def progress(self, state: State, words: Translator) -> str:
        return self.slurm_line(words) if state.phase == "slurm_queue" else ""

    def gaming_warning(self) -> Problem:
        return warning("no_signal.gamed")

    def reward_curves(self, state: State, words: Translator) -> dict[str, list[tuple[int, float]]]:
        """Returns the curves to draw, by their titles. A single reward's own curve would repeat that of the sum."""
        names = (REWARD, HELD_OUT_SCORE, REPLY_TOKENS, FLAT_GROUPS)
        curves = {words(f"ui.reward.curve.{name}"): state.curves[name] for name in names if name in state.curves}
        own = {
            name.removeprefix(REWARD_PREFIX): curve
            for name, curve in state.curves.items()
            if name.startswith(REWARD_PREFIX)
        }
        return curves | own if len(own) > 1 else curves

    def has_teacher(self, state: State) -> bool:
        return bool(self.labelled_by or state.resolved.get("teacher"))

    def headline(self, state: State, words: Translator) -> str | None:
        metrics = state.metrics
        if self.metric is None or metrics.get("score") is None:
            return None
        if self.metric == REWARD:
            return words("ui.reward.before_and_now", **metrics)
        if self.baselines:
            key = f"ui.score.against.{self.baselines[0].outcome}"
        else:
            key = "ui.score.now" if metrics.get("base_score") is None else "ui.score.before_and_now"
        return words(key, metric=score_title(self.metric, words, self.scores_agreement), **metrics)

    def scores(self, state: State, words: Translator) -> dict[str, float]:
        """Returns the model's score, and then that of each way to do without this training, by their titles."""
        others = {baseline.title(words): baseline.score for baseline in self.baselines}
        if (base_score := state.metrics.get("base_score")) is not None:
            others.setdefault(
                words("ui.baseline.before" if self.was_tuned_before else f"ui.baseline.{BASE}"), base_score
            )
        return {words("ui.report.tuned"): state.metrics.get("score") or 0} | others

    def baseline_lines(self, state: State, words: Translator) -> list[str]:
        """Returns what the best baseline means, and then the others' scores."""
        if not self.baselines:
            return []
        _own, _best, *others = (f"{title} {score:.0%}" for title, score in self.scores(state, words).items())
        lines = [self.baselines[0].text(words)]
        return [*lines, words("ui.baseline.others", scores=" · ".join(others))] if others else lines

    def form_line(self, words: Translator) -> str:
        if self.reply_form is None:
            return ""
        return words(
            "ui.score.labels" if self.reply_form.labels else "ui.score.json", count=len(self.reply_form.labels)
        )

    def summary(self, state: State, words: Translator) -> list[str]:
        headline = self.headline(state, words)
        lines = [headline] if headline else []
        lines += self.baseline_lines(state, words)
        if self.reply_form:
            lines.append(self.form_line(words))
        if self.coverage:
            lines.append(self.coverage.headline(words))
        if self.race:
            lines += self.race.lines(words)
        if "reward_last" in state.metrics:
            lines.append(words("ui.reward.first_and_last", **state.metrics))
        for group in self.trial[:1] if not self.extremes else ():
            lines.append(f"> {group.prompt!r}")
            lines += [f"{reply.reward}  {reply.text!r}" for reply in group.replies]
        if self.labelled_by:
            lines.append(words("ui.score.model_labelled", teacher=", ".join(self.labelled_by)))
        lines += reply_lines(state, words, label="ui.report.tuned")
        if "preference_margin" in state.metrics:
            lines.append(words("ui.figures.margin", margin=state.metrics["preference_margin"]))
        held_out_loss = state.metrics.get("eval_loss")
        if held_out_loss is not None:
            lines.append(words("ui.figures.held_out_loss", loss=held_out_loss))
        if self.advice:
            lines.append(self.advice.text(words))
        if self.has_teacher(state):
            lines.append(words("ui.score.compare_in_terminal"))
        if self.doubted_rows:
            lines.append(words("ui.review.in_terminal", count=self.doubted_rows))
        return lines
