"""What a training will do, with every choice made. The request says only what the user asked for.

The plan is kept in the job's folder, so that a resumed job goes on as it began, whatever memory is free by then.
"""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, InstanceOf

from webui.core.events import Run
from webui.core.spec import Dtype
from webui.core.workspace import read_json, write_json
from webui.training.config import NO_SCORE, Method, ReportTo, Schedule, Sharding, TrainSpec
from webui.training.objective_traits import ObjectiveTraits, objective_traits

PLAN_FILE = "plan.json"
CHECKPOINTS_FOLDER = "checkpoints"
_LIMITS_FILE = "limits.json"


class Plan(BaseModel):
    """All that is chosen before the model is loaded."""

    model_config = ConfigDict(frozen=True)

    name: str
    objective: InstanceOf[ObjectiveTraits]
    beta: float
    method: Method
    seed: int

    precision: Dtype
    quantize: Literal["nf4", "none"]
    sharding: Sharding
    processes: int  # on each machine
    nodes: int

    batch_size: int
    max_steps: int
    learning_rate: float
    schedule: Schedule
    warmup_steps: int
    weight_decay: float
    max_grad_norm: float  # 0 turns clipping off

    eval_steps: int
    save_steps: int
    checkpoints_on_disk: int  # the latest ones, and the best
    keep_best: bool
    patience: int  # 0 never stops early
    report_to: ReportTo

    # The request with these choices filled in. A plan is stored and reported in this form, and memory is estimated
    # from it. It also says how to build the adapter, and has the micro-batching once that is known.
    resolved: TrainSpec

    @classmethod
    def of(cls, resolved: TrainSpec) -> Self:
        """Returns the plan of a spec whose choices are made, and raises if one is still open."""
        assert resolved.max_steps
        derived = {
            "objective": objective_traits()[resolved.objective],
            "warmup_steps": int(resolved.warmup_fraction * resolved.max_steps),
            "checkpoints_on_disk": resolved.keep_checkpoints + (1 if resolved.keep_best else 0),
            "patience": resolved.patience or 0,
            "resolved": resolved,
        }
        return cls.model_validate(resolved.model_dump() | derived)

    def shortened(self, steps: float) -> Self:
        """Returns the plan with at most so many steps, and its whole schedule within them."""
        if steps >= self.max_steps:
            return self
        return self.of(self.resolved.changed(max_steps=max(1, int(steps)), epochs=None))

    @property
    def is_full(self) -> bool:
        return self.method == "full"

    @property
    def keeps_best_score(self) -> bool:
        """Whether the best checkpoint is the one with the highest task score, and not the lowest loss."""
        return self.keep_best and (self.objective.samples_replies or self.resolved.score not in (None, NO_SCORE))


class Limits(BaseModel):
    """Where this go at a training ends, if that is before its plan does. Its processes read it from its folder."""

    deadline: float | None = None  # in seconds since the epoch
    pause_step: int | None = None  # at which a race's candidate is rated, and makes no model
    checkpoints: str = CHECKPOINTS_FOLDER  # each candidate has a folder of its own

    def save(self, folder: Path) -> None:
        write_json(folder / _LIMITS_FILE, self.model_dump())

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / _LIMITS_FILE))


def save_plan(plan: Plan, run: Run) -> None:
    """Keeps the plan in the job's folder, and reports its choices."""
    write_json(run.folder / PLAN_FILE, plan.resolved.model_dump(mode="json"))
    run.events.resolved(plan.resolved)


def has_plan(folder: Path) -> bool:
    return (folder / PLAN_FILE).exists()


def read_plan(folder: Path) -> Plan:
    return Plan.of(TrainSpec.model_validate(read_json(folder / PLAN_FILE)))
