"""What the commands share: their language, their common flags, their exit statuses and how they end."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from webui.cli import terminal
from webui.core.i18n import terminal_words
from webui.core.problems import ProblemError, error
from webui.jobs.job import Job, public_of_pipeline
from webui.jobs.manager import Manager

EXIT_OK = 0
EXIT_FAILED = 1
EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130

words = terminal_words()

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return at once; the job runs on.")]
Config = Annotated[
    Path | None, typer.Option(help="A YAML file of these options, or a job's spec.json. Flags win over it.")
]


@contextlib.contextmanager
def exit_on_problem(as_json: bool = False, status: int = EXIT_REFUSED) -> Iterator[None]:
    """Prints a problem that the block raises, and ends the command with `status`."""
    try:
        yield
    except ProblemError as refused:
        terminal.say("\n".join(terminal.describe([refused.problem], words)))
        if as_json:
            terminal.print_json(terminal.refusal(refused.problem, words))
        raise typer.Exit(status) from None


def save_file(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as cause:
        raise error("no_report.unwritable", path=file, cause=cause.strerror) from cause


def follow_and_exit(manager: Manager, job: Job, as_json: bool, detach: bool) -> NoReturn:
    """Follows a job's pipeline, unless `detach` is set, prints the results and ends the command."""
    try:
        jobs = [job] if detach else terminal.follow_pipeline(manager, job, words)
    except KeyboardInterrupt:
        terminal.say(words("ui.cli.runs_on", job=job.id))
        raise typer.Exit(EXIT_INTERRUPTED) from None
    print_results(jobs, as_json)
    raise typer.Exit(EXIT_OK if detach or jobs[-1].went_well else EXIT_FAILED)


def print_results(pipeline: list[Job], as_json: bool) -> None:
    """Prints each job's summary. With `as_json`, those go to standard error."""
    print_summary = terminal.say if as_json else print
    for job in pipeline:
        print_summary(terminal.summary(job, words))
    if as_json:
        terminal.print_json(public_of_pipeline(pipeline, words))
