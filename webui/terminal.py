"""How the commands show a job: progress on standard error, and the result on standard output."""

import json
import re
import sys
import time
from collections.abc import Iterable
from typing import Any

from webui.evaluate.results import Summary
from webui.help import pages_by_code
from webui.i18n import Words
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.problems import Problem
from webui.specs import UserJob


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
        if isinstance(each.action, UserJob):
            lines.append(f"  {each.action.command()}")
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
    ended = []
    chain = manager.store.pipeline(job)
    is_sweep = all(each.kind == "train" for each in chain)
    for each in chain[[link.id for link in chain].index(job.id) :]:
        ended.append(follow(manager, each, words))
        if not ended[-1].went_well and not (is_sweep and ended[-1].status != "stopped"):
            break
    return ended


def summary(job: Job, words: Words) -> str:
    state = job.state
    lines = [f"{job.id} ({job.name}): {words('ui.status.' + ('serving' if job.serving else job.status))}"]
    if report := state.report:
        kept = "" if report.tuning_kept is None else f" · {words('ui.report.kept')} {report.tuning_kept:.0%}"
        lines.append(f"  {words('ui.verdict.' + report.verdict)}{kept}")
        for reply in report.replies[:2] if job.kind in ("train", "verify") else ():
            lines.append(f"  > {reply.prompt[:100]!r}")
            answers = {"base": reply.base, "tuned" if job.kind == "train" else "checked": reply.checked}
            lines += [
                f"    {words('ui.report.' + who)}: {text[:100]!r}" for who, text in answers.items() if text is not None
            ]
    for name, each in state.also_checked.items():
        kept = "" if each["tuning_kept"] is None else f" · {words('ui.report.kept')} {each['tuning_kept']:.0%}"
        lines.append(f"    {name}: {words('ui.verdict.' + each['verdict'])}{kept}")
    lines += [f"    {name}: {words('ui.report.survived')} {kept or 0:.0%}" for name, kept in state.survived.items()]
    if state.evaluation:
        lines += [f"  {printable(each)}" for each in Summary.model_validate(state.evaluation).lines(words)]
    elif "exact_match" in state.metrics:
        lines.append("  " + words("ui.figures.exact_match", **state.metrics))
    if "preference_margin" in state.metrics:
        lines.append("  " + words("ui.figures.margin", margin=state.metrics["preference_margin"]))
    if job.kind == "train" and (loss := state.metrics.get("eval_loss")) is not None:
        lines.append(f"  {words('ui.chart.held_out')} {loss:.4f}")
    if state.published:
        lines.append(f"  {state.published}")
    if job.kind == "export" and (size := state.metrics.get("bytes")):
        lines.append("  " + words("ui.figures.line", size=size / 1e6, speed=state.metrics["tokens_per_second"] or 0))
    if state.output:
        lines.append(f"  {state.output}")
    if job.serving and state.url:
        lines.append(f"  {state.url}  model={state.model}  engine={state.engine}")
    return "\n".join(lines + describe(state.problems, words))
