"""Loss curves and traffic as coordinates for an SVG. The axes' labels are HTML, to stay legible at any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from webui.evaluation.confidence import Coverage
from webui.serve.gateway import traffic

_INTERVALS = 4  # between the grid lines of a loss chart
_ROUND_FACTORS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15)
_LOWEST_TOP = 1e-6  # the axis needs a height even if every loss is 0
_LEAST_ERROR_SHOWN = 0.04


@dataclass(frozen=True)
class Chart:
    lines: dict[str, list[tuple[float, float]]]  # in percent of the plot, from its top left
    latest: dict[str, float]
    ticks: list[str]  # from the top down
    last_step: int


@dataclass(frozen=True)
class Plot:
    name: str
    bars: list[int]  # in percent of the highest
    figure: float | None  # the one number that sums it up
    errors: int


def _bar_heights(values: Sequence[float]) -> list[int]:
    highest = max(values) or 1
    return [math.ceil(100 * value / highest) for value in values]


def traffic_plots(job_folder: Path) -> list[Plot]:
    """Returns a deployment's recent requests, tokens per second and time to first token."""
    buckets = traffic.recent(job_folder)
    errors = sum(bucket.errors for bucket in buckets)
    requests = [bucket.requests for bucket in buckets]
    token_rates = [bucket.tokens / traffic.BUCKET_SECONDS for bucket in buckets]
    waits = [bucket.first_token_seconds / (bucket.streams or 1) for bucket in buckets]
    streams = sum(bucket.streams for bucket in buckets)
    mean_wait = sum(bucket.first_token_seconds for bucket in buckets) / streams if streams else None
    return [
        Plot("requests", _bar_heights(requests), sum(requests), errors),
        Plot("tokens", _bar_heights(token_rates), max(token_rates), errors),
        Plot("first_token", _bar_heights(waits), mean_wait, errors),
    ]


def unsure_plot(job_folder: Path) -> Plot:
    """Returns the share of a deployment's requests that it has declined, over the last week."""
    buckets = traffic.recently_judged(job_folder)
    requests = sum(bucket.requests for bucket in buckets)
    unsure = sum(bucket.unsure for bucket in buckets)
    shares = [math.ceil(100 * bucket.unsure / (bucket.requests or 1)) for bucket in buckets]
    return Plot("unsure", shares, unsure / requests if requests else None, unsure)


def _tick_size(highest: float) -> float:
    """Returns the smallest round distance between grid lines at which the top line reaches the highest value."""
    power = 10 ** math.floor(math.log10(highest / _INTERVALS))
    return next(factor * power for factor in _ROUND_FACTORS if _INTERVALS * factor * power >= highest)


def loss_chart(curves: dict[str, list[tuple[int, float]]], total_steps: int) -> Chart | None:
    points = [point for curve in curves.values() for point in curve]
    if not points:
        return None
    last_step = max(1, total_steps, *(step for step, _ in points))
    highest = max(_LOWEST_TOP, *(value for _, value in points))
    lowest = min(value for _, value in points)
    ticks_below_zero = _INTERVALS // 2 if lowest < 0 else 0  # a reward may be negative
    tick = _tick_size(2 * max(highest, -lowest) if lowest < 0 else highest)

    def position(step: int, loss: float) -> tuple[float, float]:
        from_left = 100 * step / last_step
        from_top = 100 - 100 / _INTERVALS * (loss / tick + ticks_below_zero)
        return round(from_left, 2), round(from_top, 2)

    lines = {}
    latest = {}
    for name, curve in curves.items():
        lines[name] = [position(step, loss) for step, loss in curve]
        _, latest[name] = curve[-1]
    ticks = [f"{tick * (count - ticks_below_zero):g}" for count in range(_INTERVALS, -1, -1)]
    return Chart(lines=lines, latest=latest, ticks=ticks, last_step=last_step)


def score_chart(curve: list[tuple[int, float]], total_steps: int) -> Chart:
    """Returns a held-out score, on an axis from 0 to 100%."""
    last_step = max(1, total_steps, *(step for step, _ in curve))
    points = [(round(100 * step / last_step, 2), round(100 - 100 * score, 2)) for step, score in curve]
    ticks = [f"{count / _INTERVALS:.0%}" for count in range(_INTERVALS, -1, -1)]
    _, latest = curve[-1]
    return Chart(lines={"held_out": points}, latest={"held_out": latest}, ticks=ticks, last_step=last_step)


def coverage_chart(coverage: Coverage) -> Chart:
    """Returns the accuracy against the share of rows that are answered, on an axis that ends at 100%."""
    error_tick = min(
        1 / _INTERVALS, _tick_size(max(_LEAST_ERROR_SHOWN, *(1 - accuracy for _, accuracy in coverage.curve)))
    )

    def position(share: float, accuracy: float) -> tuple[float, float]:
        return round(100 * share, 2), round(100 * (1 - accuracy) / (_INTERVALS * error_tick), 2)

    lines = {"train": [position(*point) for point in coverage.curve]}
    if coverage.target:
        lines["held_out"] = [position(*min(coverage.curve, key=lambda point: abs(point[0] - coverage.answered)))]
    ticks = [f"{100 * (1 - count * error_tick):g}%" for count in range(_INTERVALS + 1)]
    return Chart(lines=lines, latest={}, ticks=ticks, last_step=0)
