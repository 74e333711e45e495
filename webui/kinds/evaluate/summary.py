"""An evaluation's rows and summary, as they are stored and shown. `statistics` computes the summary."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from webui.core.i18n import Words
from webui.core.interval import Interval
from webui.data.records import Line
from webui.data.rejects import csv_row

ROWS_FILE = "evaluation.jsonl"
# These two figures come from no scorer: one needs another model's marks, and the other the model's log-probabilities.
JUDGE = "judge"
PERPLEXITY = "perplexity"

_CONFUSIONS_SHOWN = 5
_BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to read a CSV file as UTF-8


class Answer(BaseModel):
    """One model's reply to a row."""

    reply: str = ""
    scores: dict[str, float | None] = {}  # None where the judge gave no mark


class Row(BaseModel):
    line: Line
    prompt: str
    wanted: str  # the expected answer
    tuned: Answer
    base: Answer | None = None

    @property
    def answers(self) -> list[Answer]:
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


class GeneralReplies(BaseModel):
    """Both models' replies to a prompt that has nothing to do with the training data."""

    prompt: str
    base: str
    tuned: str


class Forgetting(BaseModel):
    drop: float | None  # in log-probability, for each token of the base's replies
    likeness: float  # chrF between the two models' replies
    replies: list[GeneralReplies]


class Summary(BaseModel):
    rows: int
    metric: str  # the main one
    base: str | None
    figures: dict[str, Figure]  # the main one first
    better: int  # how many rows score higher than with the base
    worse: int
    examples: dict[str, list[Row]]  # a few rows that are "better", "worse" and "lowest"
    confusions: list[tuple[str, str, int]]  # the expected label, the reply, and how often
    judge: str | None = None
    forgetting: Forgetting | None = None

    def metrics(self) -> dict[str, float | None]:
        """Returns the job's metrics, as --json shows them."""
        metrics: dict[str, float | None] = {"rows": self.rows}
        for name, figure in self.figures.items():
            metrics[name] = figure.tuned.value
            metrics[f"{name}_low"] = figure.tuned.low
            metrics[f"{name}_high"] = figure.tuned.high
            if figure.base:
                metrics[f"base_{name}"] = figure.base.value
        if self.base:
            metrics["better"] = self.better
            metrics["worse"] = self.worse
        if self.forgetting:
            metrics["forgetting"] = self.forgetting.drop
        return metrics

    @property
    def row_metrics(self) -> list[str]:
        """The metrics for which each row has a score. Raw text has none, since it has no replies."""
        return [name for name in self.figures if name != PERPLEXITY]

    @property
    def compares_rows(self) -> bool:
        return bool(self.base and self.row_metrics)

    def lines(self, words: Words) -> list[str]:
        """Returns the summary as the terminal shows it."""
        lines = [words("ui.eval.rows", rows=self.rows)]
        for name, figure in self.figures.items():
            lines.append(_describe_figure(name, figure, words))
        if self.compares_rows:
            lines.append(words("ui.eval.changed", better=self.better, worse=self.worse))
        for wanted, reply, count in self.confusions[:_CONFUSIONS_SHOWN]:
            lines.append(f"{count} × {wanted} → {reply!r}")
        if self.forgetting:
            lines.append(describe_forgetting(self.forgetting, words))
        return lines


def show(metric: str, interval: Interval) -> str:
    """Returns a score with its interval, as in "81.0% (72.2%–87.5%)"."""
    form = ".2f" if metric == PERPLEXITY else ".1%"
    return f"{interval.value:{form}} ({interval.low:{form}}–{interval.high:{form}})"


def _describe_figure(metric: str, figure: Figure, words: Words) -> str:
    parts = [f"{words.choice(metric)}: {show(metric, figure.tuned)}"]
    if figure.base:
        parts.append(f"{words('ui.report.base')} {show(metric, figure.base)}")
        parts.append(words(f"ui.eval.{figure.outcome}"))
    return " · ".join(parts)


def describe_forgetting(forgetting: Forgetting, words: Words) -> str:
    text = words("ui.eval.likeness", count=len(forgetting.replies), likeness=forgetting.likeness)
    if forgetting.drop is None:
        return text
    return f"{text} {words('ui.eval.drop', drop=forgetting.drop)}"


def as_csv(folder: Path, summary: Summary, words: Words) -> Iterator[str]:
    """Yields the lines of a table that has every row of the job in `folder`, with both replies and their scores."""
    yield _BYTE_ORDER_MARK + csv_row(_csv_titles(summary, words))
    with (folder / ROWS_FILE).open("rb") as lines:
        for line in lines:
            yield csv_row(_csv_cells(Row.model_validate_json(line), summary, words))


def _csv_titles(summary: Summary, words: Words) -> list[str]:
    models = ["tuned", "base"] if summary.base else ["tuned"]
    titles = [words(f"ui.eval.column.{column}") for column in ("line", "change", "prompt", "wanted", *models)]
    for metric in summary.row_metrics:
        for model in models:
            titles.append(f"{words.choice(metric)} ({words(f'ui.eval.column.{model}')})")
    return titles


def _csv_cells(row: Row, summary: Summary, words: Words) -> list[object]:
    gain = row.gain(summary.metric)
    change = ""
    if gain:
        change = words("ui.eval.better" if gain > 0 else "ui.eval.worse")
    cells: list[object] = [row.line, change, row.prompt, row.wanted]
    cells += [answer.reply for answer in row.answers]
    for metric in summary.row_metrics:
        for answer in row.answers:
            score = answer.scores[metric]
            cells.append("" if score is None else round(score, 4))
    return cells
