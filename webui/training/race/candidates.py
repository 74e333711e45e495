"""The trainings that a sweep stands for."""

import math
from itertools import product

from webui.core.problems import ProblemError, error, parse
from webui.training.config import TrainSpec
from webui.training.race.standings import Changes

MAX_CANDIDATES = 12
_SWEPT_OPTIONS = [name for name in TrainSpec.options() if TrainSpec.facts(name).may_be_swept]


def as_candidate(request: TrainSpec, changes: Changes) -> TrainSpec:
    """Returns the plain training that has these changes."""
    plain = request.changed(sweep=[], time_budget=None, preset=request.fixed_preset)
    return parse(TrainSpec, plain.model_dump() | changes)


def swept_changes(request: TrainSpec) -> list[Changes]:
    """Returns each combination of the sweep's values. A value that is written in two ways counts once."""
    values_by_option = request.swept_values
    for option, values in values_by_option.items():
        if option not in _SWEPT_OPTIONS or not values:
            raise _bad_sweep(f"{option}={','.join(values)}")
    if math.prod(map(len, values_by_option.values())) > MAX_CANDIDATES:
        raise _bad_sweep(" ".join(request.sweep))

    all_changes: list[Changes] = []
    for combination in product(*values_by_option.values()):
        candidate = as_candidate(request, dict(zip(values_by_option, combination, strict=True)))
        changes = candidate.model_dump(include=set(values_by_option))
        if changes not in all_changes:
            all_changes.append(changes)
    return all_changes


def _bad_sweep(text: str) -> ProblemError:
    return error("invalid_option.sweep", value=text[:100], known=_SWEPT_OPTIONS, most=MAX_CANDIDATES)
