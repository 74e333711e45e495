"""Train and rate a race's candidates, on rows among which the job's held-out rows are not.

Each base has a folder that is laid out as a job's is, so that a heat runs as any training does, also in several
processes. In one process, candidates that differ only in how they learn take turns on one loaded model.
"""

import math
import shutil
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from webui.core.events import Events, Run
from webui.core.problems import error
from webui.data import split
from webui.data.snapshot import IMAGES_FOLDER, ROWS_FILE, snapshot, write_rows
from webui.models.load import release_memory
from webui.training.config import TrainSpec
from webui.training.inputs import TrainingInputs, load_inputs
from webui.training.learn import LoadedModel, load_for_training, run_heat
from webui.training.objective import objectives
from webui.training.plan import PLAN_FILE, Limits, Plan
from webui.training.race.candidates import as_candidate
from webui.training.race.standings import Changes, Heat
from webui.training.running import make_plan, run_plan

_FOLDER = "race"
# The rows that are set aside for choosing: a tenth, within these counts, and at most a quarter.
_CHOOSING_SHARE = 0.1
_MAX_CHOOSING_SHARE = 0.25
_MIN_CHOOSING_ROWS = 60
_MAX_CHOOSING_ROWS = 200
_ONLY_FOR_THE_WINNER = {"replay": 0.0, "keep_best": False, "patience": None, "report_to": "none", "eval_data": None}
_NEED_NO_RELOAD = {"learning_rate", "epochs", "max_steps", "beta", "eval_steps", "save_steps"}


class Heats:
    def __init__(self, request: TrainSpec, run: Run) -> None:
        self._request = request
        self._run = run
        self._folder = run.folder / _FOLDER
        self._inputs: dict[str, TrainingInputs] = {}  # by base
        self._loaded: tuple[dict[str, object], LoadedModel] | None = None  # with the settings that it was loaded for

    def plan(self, changes: Changes) -> Plan:
        inputs, run = self._candidate(changes)
        self.unload()  # the plan is fitted to the memory that is free
        return make_plan(inputs, run)

    def inputs_of(self, changes: Changes) -> TrainingInputs:
        inputs, _ = self._candidate(changes)
        return inputs

    def run(self, name: str, changes: Changes, plan: Plan, share: float) -> Heat:
        """Trains a candidate from where it last paused up to this share of its steps."""
        inputs, run = self._candidate(changes)
        Limits(pause_step=math.ceil(share * plan.max_steps), checkpoints=f"checkpoints-{name}").save(run.folder)
        run_plan(inputs, plan, run, self._run_in_this_process)
        return Heat.read(run.folder)

    def forget(self, name: str) -> None:
        for checkpoints in self._folder.glob(f"*/checkpoints-{name}"):
            shutil.rmtree(checkpoints)

    def unload(self) -> None:
        self._loaded = None
        release_memory()

    def close(self) -> None:
        self.unload()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run_in_this_process(self, inputs: TrainingInputs, plan: Plan, run: Run) -> None:
        settings = plan.resolved.model_dump(exclude=_NEED_NO_RELOAD)
        if self._loaded is None or self._loaded[0] != settings:
            self.unload()
            self._loaded = settings, load_for_training(inputs, plan, run)
        _, loaded = self._loaded
        own_plan = Plan.of(loaded.plan.resolved.changed(**plan.resolved.model_dump(include=_NEED_NO_RELOAD)))
        run_heat(inputs, replace(loaded, plan=own_plan), run)

    def _candidate(self, changes: Changes) -> tuple[TrainingInputs, Run]:
        request = as_candidate(self._request, changes).changed(**_ONLY_FOR_THE_WINNER)
        folder = self._folder / str(self._request.bases.index(request.model))
        run = Run(self._run.workspace, folder, Events(folder, echo=False))
        if request.model not in self._inputs:
            self.unload()
            self._set_rows_aside(folder)
            (folder / PLAN_FILE).unlink(missing_ok=True)  # that of the heat which was interrupted
            self._inputs[request.model] = load_inputs(request, run, folder)
            objectives()[request.objective].compute_first(self._inputs[request.model], run)
        inputs = self._inputs[request.model]
        return replace(inputs, request=request.changed(max_length=inputs.request.max_length)), run

    def _set_rows_aside(self, folder: Path) -> None:
        """Gives the folder the job's training rows, and holds some of those out to choose on."""
        if (folder / ROWS_FILE).exists():
            return
        request = self._request
        job_folder = self._run.folder
        rows, given_held_out = snapshot(request, job_folder, self._run.events)
        keys = [split.question_key(row) for row in rows]
        if given_held_out is None:
            is_held_out = split.lasting_mask(keys, request.eval_fraction, request.seed, job_folder / split.SPLIT_FILE)
        else:
            given_keys = [split.loose_key(row) for row in given_held_out]
            is_held_out = np.isin([split.loose_key(row) for row in rows], given_keys)

        keys = list(compress(keys, ~is_held_out))
        count = min(_MAX_CHOOSING_ROWS, max(_MIN_CHOOSING_ROWS, _CHOOSING_SHARE * len(keys)))
        is_chosen_on = split.held_out_mask(keys, min(_MAX_CHOOSING_SHARE, count / max(1, len(keys))), request.seed + 1)
        if not is_chosen_on.any():
            raise error("no_rows.race", file=Path(request.data).name)
        folder.mkdir(parents=True, exist_ok=True)
        split.keep_split(compress(keys, is_chosen_on), folder / split.SPLIT_FILE)
        (folder / IMAGES_FOLDER).unlink(missing_ok=True)
        (folder / IMAGES_FOLDER).symlink_to(Path("..", "..", IMAGES_FOLDER))
        write_rows(folder / ROWS_FILE, compress(rows, ~is_held_out))
