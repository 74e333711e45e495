"""An evaluation's rows and summary, and how a figure is shown. `statistics` computes the summary."""

from pydantic import BaseModel

from webui.core.fields import is_url
from webui.core.i18n import Translator
from webui.core.interval import Interval
from webui.data.records import Line
from webui.data.scorers.scorer import score_title
from webui.evaluation.outcome import BASE, Baseline, baseline_metrics

# These two figures come from no scorer: one needs another model's marks, and the other the model's log-probabilities.
JUDGE = "judge"
PERPLEXITY = "perplexity"
MACRO_F1 = "macro_f1"  # this one has no value for a single row

# How much a model has forgotten, by the least rise in its loss, in nats for each token.
_FORGETTING_SCALE = {"ruinous": 1.5, "much": 0.5, "some": 0.15}
_CONFUSIONS_SHOWN = 5
_PARTS_SHOWN = 12


class ScoredReply(BaseModel):
    """One model's reply to a row."""

    reply: str = ""
    scores: dict[str, float | None] = {}  # None where the judge gave no mark
    parts: dict[str, float] = {}  # of the main score, such as each field's


class ScoredRow(BaseModel):
    line: Line
    prompt: str
    wanted: str  # the expected answer
    tuned: ScoredReply
    base: ScoredReply | None = None
    was_seen: bool = False  # one of the two models was trained on this question

    @property
    def answers(self) -> list[ScoredReply]:
        return [self.tuned, self.base] if self.base else [self.tuned]

    def gain(self, metric: str) -> float:
        """Returns the tuned model's score less the base's, or 0 if either is missing."""
        tuned_score = self.tuned.scores[metric]
        base_score = self.base.scores[metric] if self.base else None
        if tuned_score is None or base_score is None:
            return 0
        return tuned_score - base_score


class Figure(BaseModel):
    """One metric over all rows, for each of the two models."""

    tuned: Interval
    base: Interval | None = None
    is_noise: bool | None = None  # whether the difference between the two could be chance

    @property
    def outcome(self) -> str | None:
        if self.base is None:
            return None
        if self.is_noise:
            return "noise"
        return "higher" if self.tuned.value > self.base.value else "lower"


class Side(BaseModel):
    """The main score on the rows that a model was trained on, or on the others."""

    rows: int
    figure: Figure


class FieldScore(BaseModel):
    """The tuned model's score on one field or argument, over the rows that have it."""

    name: str
    rows: int
    score: float
    base_score: float | None = None


class Label(BaseModel):
    name: str
    rows: int
    precision: float
    recall: float
    f1: float
    replies: dict[str, int]  # how often its rows got each label. "" counts the replies that are no label.


class Benchmark(BaseModel):
    """One figure of a task of lm-evaluation-harness."""

    task: str
    metric: str
    value: float
    standard_error: float | None = None
    base_value: float | None = None

    def line(self, base_name: str) -> str:
        error = "" if self.standard_error is None else f" ± {self.standard_error:.4f}"
        base = "" if self.base_value is None else f" · {base_name} {self.base_value:.4f}"
        return f"{self.task} {self.metric}: {self.value:.4f}{error}{base}"


class GeneralReplies(BaseModel):
    """Both models' replies to a prompt that has nothing to do with the training data."""

    prompt: str
    base: str
    tuned: str
    likeness: float = 1  # of the two, by chrF


class Forgetting(BaseModel):
    drop: float | None  # in log-probability, for each token of the base's replies
    likeness: float  # chrF between the two models' replies
    replies: list[GeneralReplies]

    def example(self, words: Translator) -> GeneralReplies:
        """Returns the reply that has changed most, of those to a prompt in the reader's language if there are any."""
        reads_english = words.language == "en"
        return min(self.replies, key=lambda reply: (reply.prompt.isascii() != reads_english, reply.likeness))

    @property
    def level(self) -> str | None:
        if self.drop is None:
            return None
        return next((level for level, least in _FORGETTING_SCALE.items() if self.drop >= least), "none")


class Contender(BaseModel):
    role: str  # "student", "teacher" or "base"
    name: str
    score: Interval
    bytes: int | None  # of its weights
    tokens_per_second: float | None
    rows_per_second: float | None = None

    def cells(self) -> list[str]:
        size = "–" if self.bytes is None else f"{self.bytes / 1e6:,.0f} MB"
        return [show("score", self.score), size, show_speed(self.tokens_per_second), show_speed(self.rows_per_second)]


class SideBySide(BaseModel):
    """A student, its teacher and its base, on the same rows."""

    metric: str
    contenders: list[Contender]
    gap_is_noise: bool  # between the student and the teacher

    def metrics(self) -> dict[str, float | None]:
        metrics: dict[str, float | None] = {"teacher_within_noise": self.gap_is_noise}
        for contender in self.contenders:
            prefix = "" if contender.role == "student" else f"{contender.role}_"
            metrics |= {f"{prefix}bytes": contender.bytes, f"{prefix}tokens_per_second": contender.tokens_per_second}
            if contender.role == "teacher":
                metrics["teacher_score"] = contender.score.value
        return metrics


class Summary(BaseModel):
    rows: int
    left_out: int = 0  # of the figures, as they were trained on
    metric: str  # the main one
    base: str | None
    figures: dict[str, Figure]  # the main one first
    better: int  # how many rows score higher than with the base
    worse: int
    examples: dict[str, list[ScoredRow]]  # a few rows that are "better", "worse" and "lowest"
    confusions: list[tuple[str, str, int]]  # the expected label, the reply, and how often
    judge: str | None = None
    forgetting: Forgetting | None = None
    sides: dict[str, Side] = {}  # "unseen" and "seen". It is empty if neither model was trained on any of the rows.
    parts: list[FieldScore] = []  # the weakest first
    labels: list[Label] = []  # likewise
    labelled_by: list[str] = []  # the models that wrote some of the expected answers
    side_by_side: SideBySide | None = None
    baselines: list[Baseline] = []  # the best first
    rows_per_second: float | None = None  # of the tuned model

    @property
    def main(self) -> Figure | None:
        return self.figures.get(self.metric)

    @property
    def base_name(self) -> str:
        return short_name(self.base)

    def title(self, metric: str, words: Translator) -> str:
        return score_title(metric, words, is_agreement=bool(self.labelled_by) and metric != PERPLEXITY)

    @property
    def gain(self) -> str:
        """Returns the key of the headline, by the main score. Learning rows by heart is no gain."""
        outcome = self.main.outcome if self.main else None
        best = self.baselines[0] if self.baselines else None
        if best and best.name != BASE:
            is_only_tied = best.outcome == "tied" and outcome in (None, "higher")
            if is_only_tied or (best.outcome == "worse" and outcome != "lower"):
                return f"{best.outcome}_beside_baseline"
        if outcome is None:
            return "alone"
        gain = "lower" if self.metric == PERPLEXITY else "higher"
        seen = self.sides.get("seen")
        if outcome == "noise" and seen and seen.figure.outcome not in (None, "noise"):
            return "better_on_seen" if seen.figure.outcome == "higher" else "worse_on_seen"
        if outcome == "noise":
            return outcome
        if outcome != gain:
            return "worse"
        unseen = self.sides.get("unseen")
        if self.sides and (unseen is None or unseen.figure.outcome != gain):
            return "better_on_seen"
        return "better"

    def headline(self, words: Translator) -> str:
        return words(f"ui.eval.headline.{self.gain}", base=self.base_name)

    def against_baseline(self, words: Translator) -> str:
        if not self.baselines or self.main is None:
            return ""
        best = self.baselines[0]
        return f"{words('ui.eval.against', score=self.main.tuned.value, baseline_score=best.score)} {best.text(words)}"

    def metrics(self) -> dict[str, float | None]:
        """Returns the job's metrics, as --json shows them."""
        metrics: dict[str, float | None] = {"rows": self.rows}
        for name, figure in self.figures.items():
            metrics[name] = figure.tuned.value
            metrics[f"{name}_low"] = figure.tuned.low
            metrics[f"{name}_high"] = figure.tuned.high
            if figure.base:
                metrics[f"base_{name}"] = figure.base.value
        if self.main:
            metrics |= _main_metrics(self.main, prefix="")
        for name, side in self.sides.items():
            metrics |= {f"{name}_rows": side.rows} | _main_metrics(side.figure, prefix=f"{name}_")
        if self.base:
            metrics["better"] = self.better
            metrics["worse"] = self.worse
        if self.forgetting:
            metrics["forgetting"] = self.forgetting.drop
        if self.side_by_side:
            metrics |= self.side_by_side.metrics()
        return metrics | baseline_metrics(self.baselines)

    @property
    def row_metrics(self) -> list[str]:
        """The metrics for which each row has a score. Raw text has none, since it has no replies."""
        return [name for name in self.figures if name not in (PERPLEXITY, MACRO_F1)]

    @property
    def compares_rows(self) -> bool:
        return bool(self.base and self.row_metrics)

    def lines(self, words: Translator) -> list[str]:
        """Returns the summary as the terminal shows it."""
        lines = [self.basis(words)]
        if self.gain != "alone":
            lines[0] = f"{self.headline(words)}. {lines[0]}"
        if self.baselines:
            lines.append(self.against_baseline(words))
        if self.labelled_by:
            lines.append(words("ui.score.model_labelled", teacher=", ".join(self.labelled_by)))
        for name, figure in self.figures.items():
            lines.append(self._describe(self.title(name, words), name, figure, words))
        for name, side in self.sides.items():
            lines.append(self._describe(words(f"ui.eval.{name}", rows=side.rows), self.metric, side.figure, words))
        if self.compares_rows:
            lines.append(self.changes(words))
        for baseline in self.baselines:
            speed = show_speed(baseline.rows_per_second)
            lines.append(words("ui.eval.baseline", name=baseline.title(words), score=baseline.score, speed=speed))
        for contender in self.side_by_side.contenders if self.side_by_side else ():
            score, size, speed, _ = contender.cells()
            role = words(f"ui.eval.role.{contender.role}")
            lines.append(
                words("ui.eval.contender", role=role, name=contender.name, score=score, size=size, speed=speed)
            )
        for part in self.parts[:_PARTS_SHOWN]:
            lines.append(f"{part.name}: {part.score:.1%}")
        for wanted, reply, count in self.confusions[:_CONFUSIONS_SHOWN]:
            lines.append(f"{count} × {wanted} → {reply!r}")
        if self.forgetting:
            lines.append(describe_forgetting(self.forgetting, self.base_name, words))
            example = self.forgetting.example(words)
            lines.append(f"> {example.prompt!r} → {example.tuned!r}")
        return lines

    def basis(self, words: Translator) -> str:
        """Returns which rows the figures are of."""
        if self.left_out:
            return words("ui.eval.rows_unseen", rows=self.rows - self.left_out, seen=self.left_out)
        return words("ui.eval.rows_seen" if self.sides.keys() == {"seen"} else "ui.eval.rows", rows=self.rows)

    def changes(self, words: Translator) -> str:
        return words("ui.eval.changed", metric=words.choice(self.metric), better=self.better, worse=self.worse)

    def _describe(self, title: str, metric: str, figure: Figure, words: Translator) -> str:
        parts = [f"{title}: {show(metric, figure.tuned)}"]
        if figure.base:
            parts.append(f"{self.base_name} {show(metric, figure.base)}")
            parts.append(words(f"ui.eval.{figure.outcome}"))
        return " · ".join(parts)


def short_name(model: str | None) -> str:
    """Returns a model's name without its owner or its folder."""
    model = model or ""
    return model if is_url(model) else model.rstrip("/").rpartition("/")[2]


def _main_metrics(figure: Figure, prefix: str) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {f"{prefix}score": figure.tuned.value}
    if figure.base:
        metrics[f"base_{prefix}score"] = figure.base.value
        metrics[f"{prefix}within_noise"] = figure.is_noise
    return metrics


def show(metric: str, interval: Interval) -> str:
    """Returns a score with its interval, as in "81.0% (72.2%–87.5%)"."""
    form = ".2f" if metric == PERPLEXITY else ".1%"
    return f"{interval.value:{form}} ({interval.low:{form}}–{interval.high:{form}})"


def show_speed(per_second: float | None) -> str:
    return "–" if per_second is None else f"{per_second:,.1f}"


def describe_forgetting(forgetting: Forgetting, base_name: str, words: Translator) -> str:
    text = words("ui.eval.likeness", count=len(forgetting.replies), likeness=forgetting.likeness, base=base_name)
    if forgetting.drop is None:
        return text
    return f"{words(f'ui.eval.forgot.{forgetting.level}')} {text} {words('ui.eval.drop', drop=forgetting.drop)}"
