"""How the commands show a job: progress on standard error, and the result on standard output."""

import json
import re
import sys
import time
from collections.abc import Iterable
from typing import Any

from webui.core.events import PUBLIC_RESULT_FIELDS
from webui.core.help import pages_by_code
from webui.core.i18n import Translator
from webui.core.problems import Problem
from webui.core.spec import UserJob
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.registry import spec_from_data
from webui.training.config import TrainSpec
from webui.verify.result import Outcome

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_POLL_SECONDS = 0.2
_PROGRESS_EVERY_SECONDS = 5


def say(text: str) -> None:
    """Prints to standard error."""
    print(text, file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Returns the text with its control characters escaped, so that a user's data can't steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0]).strip("'"), text)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def describe(problems: Iterable[Problem], words: Translator) -> list[str]:
    """Returns the lines that give each problem, its fix, the command for that fix, and its page in the manual."""
    lines = []
    for problem in problems:
        mark = "!" if problem.warning else "✗"
        lines.append(printable(f"{mark} {problem.message(words)} {problem.fix(words)}".rstrip()))
        fixing_job = spec_from_data(problem.action) if problem.action else None
        if isinstance(fixing_job, UserJob):
            lines.append(f"  {fixing_job.command()}")
        if problem.warning:
            continue
        if page := pages_by_code(words.language).get(problem.code):
            lines.append(f"  {words('ui.job.help')}: {page}#{problem.code}")
    return lines


def refusal(problem: Problem, words: Translator) -> dict[str, Any]:
    """Returns what `--json` prints when no job was queued."""
    empty = dict.fromkeys(("job", "pid", "output", *PUBLIC_RESULT_FIELDS, "verdict", "tuning_kept"))
    return empty | {"status": "failed", "metrics": {}, "problems": [problem.public(words)]}


def node_lines(spec: TrainSpec, words: Translator) -> list[str]:
    """Returns the command to run on each machine of a multi-node training."""
    return [f"{words('ui.job.node', rank=rank)}: {command}" for rank, command in enumerate(spec.node_commands())]


def follow(manager: Manager, job: Job, words: Translator) -> Job:
    """Prints a job's progress until it ends or serves, and returns it as it then is."""
    shown_activity = ""
    shown_line = ""
    shown_at = 0.0
    while True:
        job = manager.get(job.id)
        if not job.active or job.serving:
            return job
        activity = job.activity(words)
        parts = [f"[{job.id}]", activity, job.progress(words), job.result.progress(job.state, words)]
        line = " ".join(filter(None, parts))
        is_progress_due = line != shown_line and time.monotonic() - shown_at > _PROGRESS_EVERY_SECONDS
        if activity != shown_activity or is_progress_due:
            say(line)
            shown_line = line
            shown_activity = activity
            shown_at = time.monotonic()
        time.sleep(_POLL_SECONDS)


def follow_pipeline(manager: Manager, job: Job, words: Translator) -> list[Job]:
    """Follows this job and those after it for as long as the pipeline goes on, and returns those that it followed."""
    pipeline = manager.store.pipeline(job)
    start = [step.id for step in pipeline].index(job.id)
    followed: list[Job] = []
    for step in pipeline[start:]:
        if followed and not step.goes_on_after(followed[-1]):
            break
        followed.append(follow(manager, step, words))
    return followed


def summary(job: Job, words: Translator) -> str:
    state = job.state
    status = "serving" if job.serving else job.status
    lines = [f"{job.id} ({job.name}): {words(f'ui.status.{status}')}"]
    shows_verdict = job.verdict == state.verdict
    details = [Outcome.of(state.report).line(words)] if state.report and shows_verdict else []
    details += job.result.summary(state, words)
    if state.output:
        details.append(state.output)
    public = job.public(words)
    if public["url"]:
        details.append(
            "  ".join([public["url"], *(f"{key}={public[key]}" for key in ("model", "engine") if public[key])])
        )
    lines += [f"  {printable(detail)}" for detail in details]
    return "\n".join(lines + describe(job.problems, words))
