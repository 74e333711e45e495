"""How the commands show a job: progress on standard error, and the result on standard output."""

import json
import re
import sys
import time
from collections.abc import Iterable
from typing import Any

from webui.core.help import pages_by_code
from webui.core.i18n import Words
from webui.core.problems import Problem
from webui.core.spec import UserJob
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.registry import spec_from_data
from webui.verify.result import Outcome


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def describe(problems: Iterable[Problem], words: Words) -> list[str]:
    lines = []
    for each in problems:
        lines.append(printable(f"{'!' if each.warning else '✗'} {each.message(words)} {each.fix(words)}".rstrip()))
        fix = spec_from_data(each.action) if each.action else None
        if isinstance(fix, UserJob):
            lines.append(f"  {fix.command()}")
        if not each.warning and (page := pages_by_code(words.language).get(each.code)):
            lines.append(f"  {words('ui.job.help')}: {page}#{each.code}")
    return lines


def refusal(problem: Problem, words: Words) -> dict[str, Any]:
    empty = dict.fromkeys(("job", "pid", "output", "url", "model", "engine", "verdict", "tuning_kept"))
    return empty | {"status": "failed", "metrics": {}, "problems": [problem.public(words)]}


def follow(manager: Manager, job: Job, words: Words) -> Job:
    """Until it ends or serves."""
    shown, shown_at = "", 0.0
    while (job := manager.get(job.id)).active and not job.serving:
        activity = job.activity(words)
        if activity != shown or (job.state.total and time.monotonic() - shown_at > 5):
            say(f"[{job.id}] {activity} {job.progress(words)}".rstrip())
            shown, shown_at = activity, time.monotonic()
        time.sleep(0.2)
    return job


def follow_pipeline(manager: Manager, job: Job, words: Words) -> list[Job]:
    """This job and those after it, up to the first that does not go well."""
    ended: list[Job] = []
    chain = manager.store.pipeline(job)
    ids = [link.id for link in chain]
    for link in chain[ids.index(job.id) :]:
        if ended and not link.goes_on_after(ended[-1]):
            break
        ended.append(follow(manager, link, words))
    return ended


def summary(job: Job, words: Words) -> str:
    state = job.state
    lines = [f"{job.id} ({job.name}): {words('ui.status.' + ('serving' if job.serving else job.status))}"]
    details = [Outcome.of(state.report).line(words)] if state.report else []
    details += job.result.summary(state, words)
    if state.output:
        details.append(state.output)
    public = job.public(words)
    if public["url"]:
        details.append(f"{public['url']}  model={public['model']}  engine={public['engine']}")
    lines += [f"  {printable(detail)}" for detail in details]
    return "\n".join(lines + describe(state.problems, words))
