"""Slurm's commands: submit a batch job, ask how it stands, and cancel it. None needs Slurm's accounting database."""

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
    cluster: str | None = None  # if sbatch chose among several
    state: str = PENDING
    reason: str = ""  # why it waits, or else its nodes
    place: int | None = None  # among those that wait for its partition

    @property
    def has_ended(self) -> bool:
        return self.state in _FINAL_STATES


class NodeSize(NamedTuple):
    cores: int
    megabytes: int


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
    job_id, _, cluster = printed.split()[-1].partition(";")
    return SlurmJob(id=job_id, cluster=cluster or None)


def _lines(program: str, cluster: str | None, *arguments: str) -> list[str]:
    """Asks squeue or sinfo. Told of a cluster, they may name it in a line of its own."""
    printed = _run(program, *_on(cluster), "--noheader", *arguments)
    return [line.strip() for line in printed.splitlines() if line.strip() and not line.startswith("CLUSTER: ")]


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def smallest_node(partition: str, clusters: str | None) -> NodeSize | None:
    """Returns the fewest cores and the least memory that a node of the partition has, if Slurm tells."""
    with suppress(ProblemError, ValueError):
        lines = _lines("sinfo", clusters, "--exact", f"--partition={partition}", "--format=%c %m")
        cores, megabytes = zip(*(map(int, line.split()) for line in lines), strict=True)
        return NodeSize(min(cores), min(megabytes))
    return None


def look_at(submitted: SlurmJob) -> SlurmJob:
    """Returns the job as it is now. Raises if Slurm's controller does not answer."""
    job = SlurmJob(id=submitted.id, cluster=submitted.cluster, state=FORGOTTEN)
    try:
        lines = _lines("squeue", job.cluster, "--states=all", f"--jobs={job.id}", "--format=%T|%P|%R")
    except ProblemError as failure:
        if "Invalid job id" not in str(failure):
            raise
        lines = []
    if not lines:
        return job
    job.state, partition, reason = lines[0].split("|", 2)
    job.reason = reason.strip("()")
    if job.state == PENDING:
        by_priority = ("--states=PENDING", f"--partition={partition}", "--sort=-p,i", "--format=%i")
        waiting = _lines("squeue", job.cluster, *by_priority)
        job.place = waiting.index(job.id) + 1 if job.id in waiting else None
    return job


def cancel(job_name: str, cluster: str | None) -> None:
    with suppress(ProblemError):
        _run("scancel", *_on(cluster), "--me", f"--name={job_name}")
