"""The commands for jobs that were submitted earlier."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from webui.cli import terminal
from webui.cli.common import AsJson, Detach, exit_on_problem, follow_and_exit, print_results, save_file, words
from webui.jobs.manager import Manager
from webui.jobs.names import find_job, job_to_resume, jobs_to_stop

_LOG_BLOCK_BYTES = 2**20
_LOG_POLL_SECONDS = 0.3
_REPORT_FORMATS = {".json": "json", ".csv": "csv"}

JobName = Annotated[str, typer.Argument(help="The job's id, such as train-3, or its name.")]

commands = typer.Typer()


@commands.command()
def jobs(as_json: AsJson = False) -> None:
    """List the jobs, newest first."""
    with exit_on_problem(as_json):
        recent = Manager().recent()
    if as_json:
        terminal.print_json([job.public(words) for job in recent])
        return
    for job in recent:
        status = words(f"ui.status.{job.status}")
        verdict = words(f"ui.verdict.{job.verdict}") if job.verdict else ""
        activity = job.activity(words) if job.active else ""
        about = "  ".join(filter(None, [job.name, job.result.caption(job.state, words), activity]))
        print(terminal.printable(f"{job.id:<14}{status:<13}{verdict:<10}{about}"))


@commands.command()
def logs(
    job: JobName, follow: Annotated[bool, typer.Option("--follow", help="Go on until the job ends.")] = False
) -> None:
    """Print a job's log."""
    with exit_on_problem():
        manager = Manager()
        found = find_job(job, manager)
    with found.log.open("rb") as log:
        while True:
            more_to_come = follow and manager.get(found.id).active  # asked first, so that no last line is missed
            while block := log.read(_LOG_BLOCK_BYTES):
                sys.stdout.buffer.write(block)
            sys.stdout.flush()
            if not more_to_come:
                return
            time.sleep(_LOG_POLL_SECONDS)


@commands.command()
def stop(job: JobName, as_json: AsJson = False) -> None:
    """Stop a job and all its processes."""
    with exit_on_problem(as_json):
        manager = Manager()
        stopped = [manager.stop(found.id) for found in jobs_to_stop(job, manager)]
        print_results(stopped, as_json)


@commands.command()
def resume(job: JobName, detach: Detach = False, as_json: AsJson = False) -> None:
    """Run a stopped, interrupted or failed job again. Training goes on from its last checkpoint."""
    with exit_on_problem(as_json):
        manager = Manager()
        resumed = manager.resume(job_to_resume(job, manager).id)
    follow_and_exit(manager, resumed, as_json, detach)


@commands.command()
def make_room(job: JobName) -> None:
    """Pause the deployments that block a job, and bring them back when it is done."""
    with exit_on_problem():
        manager = Manager()
        manager.make_room(find_job(job, manager, suits=lambda found: found.blockers).id)


@commands.command()
def report(
    job: Annotated[str, typer.Argument(help="A model's name, or a job's id or name.")],
    file: Path,
    rows: Annotated[bool, typer.Option(help="Whether the HTML may quote rows, replies and prompts.")] = True,
) -> None:
    """Save a model's report as FILE, in HTML. A .json gets its check, and a .csv the evaluated or doubted rows."""
    from webui.ui.views import documents

    format_ = _REPORT_FORMATS.get(file.suffix.lower(), "html")
    with exit_on_problem():
        manager = Manager()
        found = find_job(
            job, manager, suits=lambda found: found.state.report or (format_ == "csv" and found.state.metrics)
        )
        save_file(file, documents.report(found, manager, words, format_, rows).encode())
