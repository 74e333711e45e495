"""What an evaluation's rows add up to."""

import math
from collections import Counter
from statistics import fmean
from typing import NamedTuple, TypeVar

from webui.core.interval import Interval
from webui.core.statistics import is_noise, mean_interval, ratio_interval
from webui.evaluation.comparison import Comparison
from webui.evaluation.labels import Classification
from webui.evaluation.summary import MACRO_F1, FieldScore, Figure, ScoredRow, Side, Summary

ItemT = TypeVar("ItemT")

_MAX_LOSS = 50  # keeps a broken model's perplexity finite
_EXAMPLES_KEPT = 8
_CONFUSIONS_KEPT = 10
_PARTS_KEPT = 100
_LABELS_KEPT = 200
_CONFUSION_CHARACTERS = 100


class TextLoss(NamedTuple):
    """A text's negative log-likelihood. A text that could not be scored has no tokens."""

    total: float
    tokens: int


def _figure(rows: list[ScoredRow], metric: str) -> Figure | None:
    """Leaves out a row that lacks either model's score, so that both are measured on the same rows."""
    tuned_scores = []
    base_scores = []
    for row in rows:
        tuned_score = row.tuned.scores[metric]
        if tuned_score is None:
            continue
        if row.base:
            base_score = row.base.scores[metric]
            if base_score is None:
                continue
            base_scores.append(base_score)
        tuned_scores.append(tuned_score)

    if not tuned_scores:
        return None
    if not base_scores:
        return Figure(tuned=mean_interval(tuned_scores))
    within_noise = Comparison(tuned_scores, base_scores).within_noise
    return Figure(tuned=mean_interval(tuned_scores), base=mean_interval(base_scores), is_noise=within_noise)


def _perplexity_interval(losses: list[TextLoss]) -> Interval:
    mean_loss = ratio_interval([loss.total for loss in losses], [loss.tokens for loss in losses])
    return Interval(
        value=math.exp(min(mean_loss.value, _MAX_LOSS)),
        low=math.exp(min(mean_loss.low, _MAX_LOSS)),
        high=math.exp(min(mean_loss.high, _MAX_LOSS)),
    )


def perplexity(tuned_losses: list[TextLoss], base_losses: list[TextLoss]) -> Figure | None:
    """Returns None if no row could be scored. The base is left out unless it split the rows into as many tokens."""
    tuned_losses = [loss for loss in tuned_losses if loss.tokens]
    base_losses = [loss for loss in base_losses if loss.tokens]
    if not tuned_losses:
        return None
    if [loss.tokens for loss in base_losses] != [loss.tokens for loss in tuned_losses]:
        return Figure(tuned=_perplexity_interval(tuned_losses))
    differences = [tuned.total - base.total for tuned, base in zip(tuned_losses, base_losses, strict=True)]
    return Figure(
        tuned=_perplexity_interval(tuned_losses),
        base=_perplexity_interval(base_losses),
        is_noise=is_noise(differences),
    )


def loss_increase(tuned_losses: list[TextLoss], base_losses: list[TextLoss]) -> float | None:
    """Returns how much higher the tuned model's loss is for each token, on the texts that both models scored."""
    increases = []
    tokens = 0
    for tuned, base in zip(tuned_losses, base_losses, strict=False):  # a model behind a URL has no losses
        if tuned.tokens and base.tokens:
            increases.append(tuned.total - base.total)
            tokens += base.tokens
    return sum(increases) / tokens if tokens else None


def _figures(rows: list[ScoredRow], main_metric: str) -> dict[str, Figure]:
    if not rows:
        return {}
    other_metrics = [metric for metric in rows[0].tuned.scores if metric != main_metric]
    figures = {}
    for metric in (main_metric, *other_metrics):
        if figure := _figure(rows, metric):
            figures[metric] = figure
    return figures


def _confusions(rows: list[ScoredRow]) -> list[tuple[str, str, int]]:
    wrong_rows = [row for row in rows if row.tuned.reply != row.wanted]
    counts = Counter((row.wanted, row.tuned.reply[:_CONFUSION_CHARACTERS]) for row in wrong_rows)
    return [(wanted, reply, count) for (wanted, reply), count in counts.most_common(_CONFUSIONS_KEPT)]


def _sides(rows: list[ScoredRow], metric: str) -> dict[str, Side]:
    sides = {}
    if any(row.was_seen for row in rows):
        for name, was_seen in (("unseen", False), ("seen", True)):
            side_rows = [row for row in rows if row.was_seen == was_seen]
            if figure := _figure(side_rows, metric):
                sides[name] = Side(rows=len(side_rows), figure=figure)
    return sides


def _parts(rows: list[ScoredRow]) -> list[FieldScore]:
    rows_by_part: dict[str, list[ScoredRow]] = {}
    for row in rows:
        for name in row.tuned.parts:
            rows_by_part.setdefault(name, []).append(row)
    parts = []
    for name in sorted(rows_by_part, key=lambda name: -len(rows_by_part[name]))[:_PARTS_KEPT]:
        scores = [row.tuned.parts[name] for row in rows_by_part[name]]
        base_scores = [row.base.parts[name] for row in rows_by_part[name] if row.base]
        base_score = fmean(base_scores) if base_scores else None
        parts.append(FieldScore(name=name, rows=len(scores), score=fmean(scores), base_score=base_score))
    return sorted(parts, key=lambda part: part.score)


def unseen(items: list[ItemT], were_seen: list[bool]) -> list[ItemT]:
    """Returns those for the rows that were not trained on, or all if there are no such rows."""
    return [item for item, was_seen in zip(items, were_seen, strict=True) if not was_seen] or items


def summarize(all_rows: list[ScoredRow], metric: str, base: str | None, has_labels: bool) -> Summary:
    """Returns what the rows' scores add up to. `metric` is the main one, which says if a row got better or worse."""
    rows = unseen(all_rows, [row.was_seen for row in all_rows])

    def gain(row: ScoredRow) -> float:
        return row.gain(metric)

    def score(row: ScoredRow) -> float:
        return row.tuned.scores[metric] or 0

    better = sorted((row for row in rows if gain(row) > 0), key=gain, reverse=True)
    worse = sorted((row for row in rows if gain(row) < 0), key=gain)
    lowest = sorted((row for row in rows if score(row) < 1), key=score)
    examples = {"better": better, "worse": worse, "lowest": lowest}
    summary = Summary(
        rows=len(all_rows),
        left_out=len(all_rows) - len(rows),
        metric=metric,
        base=base,
        figures=_figures(rows, metric),
        better=len(better),
        worse=len(worse),
        examples={name: ranked[:_EXAMPLES_KEPT] for name, ranked in examples.items() if ranked},
        confusions=_confusions(rows) if has_labels else [],
        sides=_sides(all_rows, metric),
        parts=_parts(rows),
    )
    if has_labels:
        classification = Classification(rows)
        summary.figures[MACRO_F1] = classification.macro_f1()
        summary.labels = classification.labels()[:_LABELS_KEPT]
    return summary
