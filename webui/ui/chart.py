"""Loss curves as coordinates for an SVG. The axes' labels are HTML, so that they stay legible at any width."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Chart:
    lines: dict[str, list[tuple[float, float]]]  # in percent of the plot, from its top left
    latest: dict[str, float]
    ticks: list[str]  # from the top down
    last_step: int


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
