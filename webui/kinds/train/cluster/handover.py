"""Submit a training to Slurm, follow it, submit it again if it was cut short, and fetch its result."""

import os
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import BinaryIO

from webui.core.events import Run
from webui.core.log import JOB_VARIABLE, log
from webui.core.problems import Problem, ProblemError, error
from webui.kinds.train.cluster import staging
from webui.kinds.train.cluster.resources import resource_flags
from webui.models.locate import find_settings
from webui.models.size.shape import shape_of
from webui.system import keys, slurm
from webui.system.processes import module_command, own_environment
from webui.system.slurm import SlurmJob
from webui.training.config import TrainSpec
from webui.training.result import TrainResult

PROBLEM_FILES = "problem-*.json"
_LOG_FILE = "slurm.log"
_LOG_POLL_SECONDS = 0.5
# The controller is asked less often as the job grows older. It serves a whole cluster.
_MIN_POLL_SECONDS = 1
_MAX_POLL_SECONDS = 30
_POLL_SHARE_OF_AGE = 0.02
_TAIL_BYTES = 8000
_OF_THIS_MACHINE = {
    *(JOB_VARIABLE, keys.VARIABLE, "TMPDIR", "OMP_NUM_THREADS"),
    *("CUDA_VISIBLE_DEVICES", "TUNEPROOF_DEVICE_BYTES"),
}
_FIND_SLURM = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}


def train_on_cluster(request: TrainSpec, run: Run) -> None:
    staged = staging.stage(request, run)
    result = staged.models / request.name
    (staged.root / _LOG_FILE).write_bytes(b"")
    with (staged.root / _LOG_FILE).open("rb") as log:
        while True:
            progress = _progress(run.folder, result)
            job = _follow(_submit(request, run, staged.root), log, run)
            if job.state == "COMPLETED":
                break
            if job.state not in ("TIMEOUT", "PREEMPTED"):
                raise _failure(job, staged.root)
            if job.state == "TIMEOUT" and _progress(run.folder, result) == progress:
                raise error("slurm_failed.no_progress", job=job.id)
            _begin_again(job, run)
    staging.copy_model(result, staged, run.workspace, run.job)
    shutil.rmtree(staged.root, ignore_errors=True)


def _progress(job_folder: Path, result: Path) -> tuple[set[Path], bool]:
    return set(job_folder.glob("checkpoints/*/trainer_state.json")), result.exists()


def _submit(request: TrainSpec, run: Run, root: Path) -> SlurmJob:
    for old_problem in root.glob(PROBLEM_FILES):
        old_problem.unlink()
    flags = [
        *shlex.split(request.slurm_flags or ""),  # first, so that they can't undo what the job relies on
        f"--job-name={staging.slurm_name(run.folder)}",
        "--dependency=singleton",  # it waits for a cancelled run of the same job to be gone
        f"--partition={request.slurm_partition}",
        f"--nodes={request.nodes}",
        "--ntasks-per-node=1",
        "--requeue",
        "--export=ALL",
        f"--chdir={root}",
        f"--output={_LOG_FILE}",
        "--open-mode=append",
        *resource_flags(request, shape_of(find_settings(request.model, run.workspace).weights).parameters),
    ]
    if request.slurm_time:
        flags.append(f"--time={request.slurm_time}")
    environment = {name: value for name, value in own_environment().items() if _is_for_the_nodes(name)}
    environment |= {"TUNEPROOF_HOME": str(root), "TUNEPROOF_DEVICE": "cuda" if request.slurm_gpus else "cpu"}
    run.events.phase("slurm_queue")
    return slurm.submit(flags, module_command("webui.kinds.train.cluster.batch", str(run.folder)), root, environment)


def _is_for_the_nodes(variable: str) -> bool:
    """Tuneproof may itself run in a Slurm job. srun would take that job's variables for options of this one."""
    is_of_callers_job = variable.startswith(("SLURM_", "SLURMD_", "SRUN_")) and variable not in _FIND_SLURM
    return not is_of_callers_job and variable not in _OF_THIS_MACHINE


def _follow(job: SlurmJob, log: BinaryIO, run: Run) -> SlurmJob:
    """Passes the job's log on, and reports each change of its state, until it has ended."""
    began = time.monotonic()
    next_look = began
    run.events.result(TrainResult(slurm=job))
    while not job.has_ended:
        time.sleep(_LOG_POLL_SECONDS)
        now = time.monotonic()
        if now >= next_look:
            next_look = now + min(_MAX_POLL_SECONDS, max(_MIN_POLL_SECONDS, _POLL_SHARE_OF_AGE * (now - began)))
            job = _look_again(job, run)
        shutil.copyfileobj(log, sys.stdout.buffer)
        sys.stdout.flush()
    return job


def _look_again(before: SlurmJob, run: Run) -> SlurmJob:
    try:
        job = slurm.look_at(before)
    except ProblemError as failure:  # the job runs on while the controller is down
        run.events.log(failure.problem.message)
        return before
    if job.state == slurm.PENDING and before.state != slurm.PENDING:
        _begin_again(job, run)
        run.events.phase("slurm_queue")
    if job != before:
        run.events.result(TrainResult(slurm=job))
    return job


def _begin_again(job: SlurmJob, run: Run) -> None:
    run.events.restart()
    log("slurm_cut", job=job.id, state=job.state)


def _failure(job: SlurmJob, root: Path) -> ProblemError:
    reports = sorted(root.glob(PROBLEM_FILES), key=lambda report: report.stat().st_mtime_ns)
    if reports and job.state == "FAILED":  # in any other state, the nodes only saw their processes being ended
        cause = Problem.model_validate_json(reports[0].read_text("utf-8"))
        fix = cause.action and cause.action | {"rendezvous": None, "node_rank": 0}
        return ProblemError(cause.with_action(fix))
    with (root / _LOG_FILE).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = log.read().decode("utf-8", "replace")
    return error("slurm_failed.ended", job=job.id, state=job.state, detail=tail)
