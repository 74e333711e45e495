"""The commands for jobs that were submitted earlier."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from webui.cli import terminal
from webui.cli.common import AsJson, Detach, exit_on_problem, follow_and_exit, print_results, save_file, words
from webui.jobs.manager import Manager

_LOG_BLOCK_BYTES = 2**20
_LOG_POLL_SECONDS = 0.3
_REPORT_FORMATS = {".json": "json", ".csv": "csv"}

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
        verdict = words(f"ui.verdict.{job.state.verdict}") if job.state.verdict else ""
        activity = job.activity(words) if job.active else ""
        print(f"{job.id:<14}{status:<13}{verdict:<10}{job.name}  {activity}".rstrip())


@commands.command()
def logs(job: str, follow: Annotated[bool, typer.Option("--follow", help="Go on until the job ends.")] = False) -> None:
    """Print a job's log."""
    with exit_on_problem():
        manager = Manager()
        log_file = manager.get(job).log
    with log_file.open("rb") as log:
        while True:
            more_to_come = follow and manager.get(job).active  # asked before reading, so that no last line is missed
            while block := log.read(_LOG_BLOCK_BYTES):
                sys.stdout.buffer.write(block)
            sys.stdout.flush()
            if not more_to_come:
                return
            time.sleep(_LOG_POLL_SECONDS)


@commands.command()
def stop(job: str, as_json: AsJson = False) -> None:
    """Stop a job and all its processes."""
    with exit_on_problem(as_json):
        stopped = Manager().stop(job)
        print_results([stopped], as_json)


@commands.command()
def resume(job: str, detach: Detach = False, as_json: AsJson = False) -> None:
    """Run a stopped, interrupted or failed job again. Training goes on from its last checkpoint."""
    with exit_on_problem(as_json):
        manager = Manager()
        resumed = manager.resume(job)
    follow_and_exit(manager, resumed, as_json, detach)


@commands.command()
def make_room(job: str) -> None:
    """Pause the deployments that block a job, and bring them back when it is done."""
    with exit_on_problem():
        Manager().make_room(job)


@commands.command()
def report(job: str, file: Path) -> None:
    """Save a job's check as FILE: JSON if it ends in .json, else one HTML page. An evaluation's rows go to a .csv."""
    from webui.ui import documents

    format_ = _REPORT_FORMATS.get(file.suffix.lower(), "html")
    with exit_on_problem():
        text = documents.report(Manager().get(job), words, format_)
        save_file(file, text.encode())
