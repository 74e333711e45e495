"""An evaluation's rows, and what they add up to: intervals, and whether a difference is more than noise."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from webui.core.i18n import Words
from webui.data.records import Line
from webui.data.rejects import csv_row

ROWS_FILE = "evaluation.jsonl"
_DRAWS, _Z, _SHOWN = 2000, 1.96, 8


class Answer(BaseModel):
    reply: str = ""
    scores: dict[str, float | None] = {}  # None where the judge gave no mark


class Row(BaseModel):
    line: Line
    prompt: str
    wanted: str
    tuned: Answer
    base: Answer | None = None

    def gain(self, metric: str) -> float:
        own, other = self.tuned.scores[metric], self.base.scores[metric] if self.base else None
        return 0 if own is None or other is None else own - other


class Interval(BaseModel):
    """With 95% confidence."""

    value: float
    low: float
    high: float


class Figure(BaseModel):
    tuned: Interval
    base: Interval | None = None
    is_noise: bool | None = None  # the difference is

    @property
    def outcome(self) -> str | None:
        if self.base is None:
            return None
        return "noise" if self.is_noise else "higher" if self.tuned.value > self.base.value else "lower"


class General(BaseModel):
    prompt: str
    base: str
    tuned: str


class Forgetting(BaseModel):
    drop: float | None  # in log-probability, for each token of the base's replies
    likeness: float  # chrF between the two models' replies
    replies: list[General]


class Summary(BaseModel):
    rows: int
    metric: str
    base: str | None
    figures: dict[str, Figure]  # the main one first
    better: int
    worse: int
    examples: dict[str, list[Row]]  # of those that got better, and worse; without a base, of the lowest
    confusions: list[tuple[str, str, int]]  # expected, replied, how often
    judge: str | None = None
    forgetting: Forgetting | None = None

    def metrics(self) -> dict[str, float | None]:
        found: dict[str, float | None] = {"rows": self.rows}
        for name, each in self.figures.items():
            found |= {name: each.tuned.value, f"{name}_low": each.tuned.low, f"{name}_high": each.tuned.high}
            found |= {f"base_{name}": each.base.value} if each.base else {}
        found |= {"better": self.better, "worse": self.worse} if self.base else {}
        return found | ({"forgetting": self.forgetting.drop} if self.forgetting else {})

    @property
    def compares_rows(self) -> bool:
        """Raw text has no replies to compare."""
        return bool(self.base and self.figures.keys() - {"perplexity"})

    def lines(self, words: Words) -> list[str]:
        found = [words("ui.eval.rows", rows=self.rows)]
        for name, each in self.figures.items():
            text = f"{words(f'ui.choice.{name}')}: {show(name, each.tuned)}"
            if each.base:
                text += f" · {words('ui.report.base')} {show(name, each.base)} · {words(f'ui.eval.{each.outcome}')}"
            found.append(text)
        found += [words("ui.eval.changed", better=self.better, worse=self.worse)] * self.compares_rows
        found += [f"{count} × {wanted} → {reply!r}" for wanted, reply, count in self.confusions[:5]]
        return found + ([describe_forgetting(self.forgetting, words)] if self.forgetting else [])


def show(metric: str, interval: Interval) -> str:
    form = ".2f" if metric == "perplexity" else ".1%"
    return f"{interval.value:{form}} ({interval.low:{form}}–{interval.high:{form}})"


def describe_forgetting(found: Forgetting, words: Words) -> str:
    text = words("ui.eval.likeness", count=len(found.replies), likeness=found.likeness)
    return text if found.drop is None else f"{text} {words('ui.eval.drop', drop=found.drop)}"


def interval(values: list[float], weights: list[float] | None = None) -> Interval:
    """Wilson's for right or wrong, and else the bootstrap's. With weights, of the sum over their sum."""
    sums, sizes, count = np.array(values), np.array(weights or [1] * len(values)), len(values)
    mean = float(sums.sum() / sizes.sum())
    if weights is None and {*values} <= {0, 1}:
        middle = (count * mean + _Z**2 / 2) / (count + _Z**2)
        reach = _Z * math.sqrt(count * mean * (1 - mean) + _Z**2 / 4) / (count + _Z**2)
        return Interval(value=mean, low=max(0, middle - reach), high=min(1, middle + reach))
    chance = np.random.default_rng(0)
    means = [
        sums[drawn].sum() / sizes[drawn].sum() for drawn in (chance.integers(count, size=count) for _ in range(_DRAWS))
    ]
    low, high = np.quantile(means, [0.025, 0.975])
    return Interval(value=mean, low=low, high=high)


def is_noise(differences: list[float]) -> bool:
    """Whether swapping the two models at random, row by row, gives so large a difference more than once in twenty."""
    moved, chance = np.array([each for each in differences if each]), np.random.default_rng(0)
    as_large = sum(abs(moved @ chance.choice((-1, 1), len(moved))) >= abs(moved.sum()) - 1e-9 for _ in range(_DRAWS))
    return bool(as_large / _DRAWS > 0.05)


def _figure(rows: list[Row], metric: str) -> Figure | None:
    sides = [[side.scores[metric] for side in (row.tuned, row.base) if side] for row in rows]
    if not (scored := [[score for score in each if score is not None] for each in sides if None not in each]):
        return None
    tuned, *base = map(list, zip(*scored, strict=True))
    if not base:
        return Figure(tuned=interval(tuned))
    return Figure(tuned=interval(tuned), base=interval(base[0]), is_noise=is_noise([a - b for a, b in scored]))


Losses = list[tuple[float, int]]  # of each row: summed, and its tokens


def perplexity(tuned: Losses, base: Losses | None) -> Figure:
    def one(losses: Losses) -> Interval:
        found = interval([each for each, _ in losses], [count for _, count in losses])
        return Interval(**{name: math.exp(min(value, 50)) for name, value in found})

    if base is None or [count for _, count in base] != [count for _, count in tuned]:  # other tokens don't compare
        return Figure(tuned=one(tuned))
    differences = [a - b for (a, _), (b, _) in zip(tuned, base, strict=True)]
    return Figure(tuned=one(tuned), base=one(base), is_noise=is_noise(differences))


def summarise(rows: list[Row], metric: str, base: str | None, has_labels: bool) -> Summary:
    names = dict.fromkeys([metric, *rows[0].tuned.scores]) if rows else {}
    better, worse = (
        sorted((row for row in rows if sign * row.gain(metric) > 0), key=lambda row: -sign * row.gain(metric))
        for sign in (1, -1)
    )
    lowest = sorted(
        (row for row in rows if (row.tuned.scores[metric] or 0) < 1), key=lambda row: row.tuned.scores[metric] or 0
    )
    examples = {"better": better, "worse": worse, "lowest": lowest}
    wrong = Counter((row.wanted, row.tuned.reply[:100]) for row in rows if has_labels and row.tuned.reply != row.wanted)
    return Summary(
        rows=len(rows),
        metric=metric,
        base=base,
        figures={name: found for name in names if (found := _figure(rows, name))},
        better=len(better),
        worse=len(worse),
        examples={name: each[:_SHOWN] for name, each in examples.items() if each},
        confusions=[(*pair, count) for pair, count in wrong.most_common(10)],
    )


def as_csv(folder: Path, summary: Summary, words: Words) -> Iterator[str]:
    names = [name for name in summary.figures if name != "perplexity"]
    sides = ["tuned", *["base"] * bool(summary.base)]
    titles = [words(f"ui.eval.column.{each}") for each in ("line", "change", "prompt", "wanted", *sides)]
    yield "\ufeff" + csv_row(
        titles
        + [f"{words(f'ui.choice.{name}')} ({words(f'ui.eval.column.{side}')})" for name in names for side in sides]
    )
    with (folder / ROWS_FILE).open("rb") as lines:
        for row in map(Row.model_validate_json, lines):
            answers, gain = [getattr(row, side) for side in sides], row.gain(summary.metric)
            change = words("ui.eval.better" if gain > 0 else "ui.eval.worse") if gain else ""
            scores = [
                "" if (score := each.scores[name]) is None else round(score, 4) for name in names for each in answers
            ]
            yield csv_row([row.line, change, row.prompt, row.wanted, *(each.reply for each in answers), *scores])
