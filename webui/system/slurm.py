"""Slurm's commands: submit a batch job, ask how it stands, and cancel it. None needs Slurm's accounting database."""

import subprocess
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from webui.core.problems import ProblemError, error
from webui.system import programs

PENDING = "PENDING"
FORGOTTEN = "UNKNOWN"  # Slurm drops a job from its queue some minutes after its end
_FINAL_STATES = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED", "NODE_FAIL"),
    *("BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", FORGOTTEN),
}
_SCRIPT = '#!/bin/sh\nexec "$@"\n'  # the command comes as arguments, so no shell reads it
_COMMAND_SECONDS = 120
_MAX_CAUSE_CHARACTERS = 500


class SlurmJob(BaseModel):
    id: str
    state: str = PENDING
    reason: str = ""  # why it waits, or else its nodes
    place: int | None = None  # among those that wait for its partition

    @property
    def has_ended(self) -> bool:
        return self.state in _FINAL_STATES


def _run(program: str, *arguments: str, folder: Path | None = None, environment: dict[str, str] | None = None) -> str:
    command = [programs.require(program), *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=_COMMAND_SECONDS, check=False
        )
    except subprocess.TimeoutExpired as cause:
        raise error("slurm_failed.command", program=program, cause=f"timeout ({_COMMAND_SECONDS} s)") from cause
    if done.returncode:
        said = " ".join(done.stderr.split())[:_MAX_CAUSE_CHARACTERS]
        raise error("slurm_failed.command", program=program, cause=said)
    return done.stdout


def submit(flags: list[str], command: list[str], folder: Path, environment: dict[str, str]) -> SlurmJob:
    """The job runs in `folder`, which its nodes must see."""
    script = folder / "batch.sh"
    script.write_text(_SCRIPT, "utf-8")
    printed = _run("sbatch", "--parsable", *flags, str(script), *command, folder=folder, environment=environment)
    job_id, _, _cluster = printed.split()[-1].partition(";")
    return SlurmJob(id=job_id)


def look_at(job_id: str) -> SlurmJob:
    """Raises if Slurm's controller does not answer."""
    try:
        line = _run("squeue", "--noheader", "--states=all", f"--jobs={job_id}", "--format=%T|%P|%R").strip()
    except ProblemError as failure:
        if "Invalid job id" not in str(failure):
            raise
        line = ""
    if not line:
        return SlurmJob(id=job_id, state=FORGOTTEN)
    state, partition, reason = line.split("|", 2)
    job = SlurmJob(id=job_id, state=state, reason=reason.strip("()"))
    if state == PENDING:
        by_priority = ("--states=PENDING", f"--partition={partition}", "--sort=-p,i", "--format=%i")
        waiting = _run("squeue", "--noheader", *by_priority).split()
        job.place = waiting.index(job_id) + 1 if job_id in waiting else None
    return job


def cancel(job_name: str) -> None:
    with suppress(ProblemError):
        _run("scancel", "--me", f"--name={job_name}")
