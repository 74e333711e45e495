"""Loss curves and traffic as coordinates for an SVG. The axes' labels are HTML, to stay legible at any width."""

import math
from dataclasses import dataclass
from pathlib import Path

from webui.serve import traffic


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
    figure: float | None
    errors: int


def traffic_plots(job_folder: Path) -> list[Plot]:
    buckets = traffic.recent(job_folder)
    rates = [each.tokens / traffic.BUCKET_SECONDS for each in buckets]
    waits = [each.first_token_seconds / (each.streams or 1) for each in buckets]
    streams, errors = sum(each.streams for each in buckets), sum(each.errors for each in buckets)
    series: dict[str, tuple[list[float], float | None]] = {
        "requests": ([each.requests for each in buckets], sum(each.requests for each in buckets)),
        "tokens": (rates, max(rates)),
        "first_token": (waits, sum(each.first_token_seconds for each in buckets) / streams if streams else None),
    }
    return [
        Plot(name, [math.ceil(100 * each / (max(values) or 1)) for each in values], figure, errors)
        for name, (values, figure) in series.items()
    ]


def _tick_size(highest: float) -> float:
    """A round number, four of which reach the highest value."""
    power = 10 ** math.floor(math.log10(highest / 4))
    return next(factor * power for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15) if 4 * factor * power >= highest)


def loss_chart(curves: dict[str, list[tuple[int, float]]], total_steps: int) -> Chart | None:
    points = [point for curve in curves.values() for point in curve]
    if not points:
        return None
    last_step = max(1, total_steps, *(step for step, _ in points))
    tick = _tick_size(max(1e-6, *(loss for _, loss in points)))
    return Chart(
        lines={
            name: [(round(100 * step / last_step, 2), round(100 - 25 * loss / tick, 2)) for step, loss in curve]
            for name, curve in curves.items()
        },
        latest={name: curve[-1][1] for name, curve in curves.items()},
        ticks=[f"{tick * count:g}" for count in range(4, -1, -1)],
        last_step=last_step,
    )
