"""One part in a process of its own, which can be ended at its time limit and can crash without ending the kit."""

import importlib
import subprocess
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from benchmarks.kit.bench import Bench, JobFailed, Settings
from benchmarks.kit.report import Report
from webui.cli.selftest.outcome import PartOutcome
from webui.cli.selftest.scratch import scratch_manager, stop_jobs, unwind_on_signals
from webui.core.problems import ProblemError
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.system.children import ended_with
from webui.system.processes import module_command

PASSED, FAILED, NOT_JUDGED = "passed", "FAILED", "not judged"
_RESULT_FILE = "result.txt"  # written last, so a part that dies has none


class Request(BaseModel):
    part: str
    settings: Settings
    folder: Path
    report: Path


def run_part(request: Request, max_seconds: float) -> str:
    """Returns the part's result. When it returns, none of the part's jobs holds the card any longer."""
    command = module_command(__name__, request.model_dump_json())
    try:
        with ended_with(subprocess.Popen(command, process_group=0)) as process:
            process.wait(max_seconds)
        result_file = request.folder / _RESULT_FILE
        if result_file.exists():
            return result_file.read_text()
        failure = f"The part's process ended early, with status {process.returncode}."
    except subprocess.TimeoutExpired:
        failure = f"Stopped at the limit of {max_seconds:g} s."
    finally:
        for settings_file in list(request.folder.rglob("workspace.json")):  # pytest's tests have workspaces too
            stop_jobs(Manager(Workspace(settings_file.parent)))
    Report(request.report).add(PartOutcome("fail", failure))
    return FAILED


def result_of(outcomes: list[PartOutcome]) -> str:
    """A part has passed only if everything in it was judged."""
    statuses = {outcome.status for outcome in outcomes}
    if "fail" in statuses:
        return FAILED
    if statuses == {"pass"}:
        return PASSED
    return NOT_JUDGED


def _outcomes(request: Request) -> Iterator[PartOutcome]:
    try:
        part = importlib.import_module(f"benchmarks.kit.parts.{request.part}")
        with scratch_manager(request.folder / "workspace") as manager:
            yield from part.run(Bench(request.settings, manager, request.folder))
    except JobFailed as failure:
        yield failure.outcome
    except ProblemError as failure:
        yield PartOutcome("fail", str(failure), failure.problem.detail)
    except Exception as crash:
        yield PartOutcome("fail", f"{type(crash).__name__}: {crash}", traceback.format_exc())


def _main(request: Request) -> None:
    unwind_on_signals()
    report = Report(request.report)
    outcomes = []
    for outcome in _outcomes(request):
        report.add(outcome)
        outcomes.append(outcome)
    (request.folder / _RESULT_FILE).write_text(result_of(outcomes))


if __name__ == "__main__":
    _main(Request.model_validate_json(sys.argv[1]))
