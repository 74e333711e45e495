"""Hold a running server to the reference, through its API."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from webui.events import Events
from webui.problems import Problem, ProblemError, problem, warning
from webui.serve.client import Client
from webui.verdicts import Check, Reply, Report
from webui.verify.measure import Measures, allowed_drift, coarsest, measure
from webui.verify.reference import GENERAL_QUESTIONS, Probe, Reference

SMOKE_PROBES = 4
_UNKNOWN_REPLY_TOKENS = 96
_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")
_LOST, _WEAKENED = 0.5, 0.9  # tuning kept
_FAINT_SIGNAL = 0.05  # nats
_SMALL_DRIFT = 0.02  # of the signal


def check_server(
    client: Client, reference: Reference | None, report: Report, events: Events, engine: dict[str, Any] | None
) -> None:
    """Fills in the report. `engine` describes one of our own engines, which can also tokenise and score."""
    events.phase("checking")
    steps: dict[str, Callable[[], Problem | None]] = {"smoke": lambda: _smoke_chat(client, reference, report)}
    if reference and engine:
        report.reference = reference.source
        report.precision = coarsest([reference.precision, *engine["precisions"]])
        if reference.end_of_turn not in engine["stop_ids"]:
            level = problem if reference.source == "training" else warning
            report.checks["files"] = Check.of(level("never_stops.stop_set", token=reference.end_of_turn))
        steps["prompt"] = lambda: _same_prompts(client, reference)
        steps["kept"] = lambda: _score(client, reference, report)
    for done, (name, step) in enumerate(steps.items()):
        events.progress(done, len(steps))
        try:
            report.checks[name] = Check.of(step())
        except ProblemError as failure:
            report.checks[name] = Check.of(failure.problem)
    for name in ("prompt", "kept"):
        if name not in steps:
            why = warning("not_checked.no_reference" if engine else "not_checked.url")
            report.checks[name] = Check(status="skipped", problem=why)


def _same_prompts(client: Client, reference: Reference) -> Problem | None:
    for probe in reference.probes:
        built = client.tokenize(probe.messages, probe.tools)
        if built != probe.prompt_ids:
            at = next(i for i, (got, wanted) in enumerate(zip_longest(built, probe.prompt_ids)) if got != wanted)
            near = slice(max(0, at - 2), at + 6)
            texts: dict[str, Any] = {
                "got": repr(client.detokenize(built[near])),
                "wanted": repr(client.detokenize(probe.prompt_ids[near])),
            }
            if reference.dated and abs(len(built) - len(probe.prompt_ids)) <= 3 and built[0] == probe.prompt_ids[0]:
                return warning("prompt_mismatch.date", **texts)
            return problem("prompt_mismatch.tokens", position=at + 1, **texts)
    return None


def _question(messages: list[dict[str, Any]]) -> str:
    return next(each["content"] for each in reversed(messages) if each["role"] == "user")


def _smoke_chat(client: Client, reference: Reference | None, report: Report) -> Problem | None:
    requests: list[dict[str, Any]]
    probes: list[Probe] = []
    if reference:
        probes = sorted(reference.probes, key=lambda probe: not probe.stopped)[:SMOKE_PROBES]
        report.replies = [Reply(prompt=_question(p.messages), base=p.base_reply, tuned=p.reply) for p in probes]
        requests = [
            # Rounding may choose other words, so a reply that stopped gets room to be longer.
            {
                "messages": p.messages,
                "tools": p.tools,
                "max_tokens": len(p.reply_ids) * (1 + p.stopped) + 16 * p.stopped,
            }
            for p in probes
        ]
    else:
        report.replies = [Reply(prompt=question) for question in GENERAL_QUESTIONS[:2]]
        turns = [[{"role": "user", "content": reply.prompt}] for reply in report.replies]
        requests = [{"messages": messages, "max_tokens": _UNKNOWN_REPLY_TOKENS} for messages in turns]

    reasons = []
    for request, reply in zip(requests, report.replies, strict=True):
        reply.checked, reason = client.chat(**request, temperature=0)
        reasons.append(reason)
    pieces = list(client.stream(**requests[0], temperature=0))
    streamed = "".join(text for text, _ in pieces)
    for reason in [*reasons, next((reason for _, reason in reversed(pieces) if reason), None)]:
        if reason not in _FINISH_REASONS:
            return problem("api_error.finish_reason", reason="null" if reason is None else reason)
    if not any((reply.checked or "").strip() for reply in report.replies):
        # Faithful silence is the training's doing, not this step's.
        faithful = bool(probes) and not any(probe.reply.strip() for probe in probes)
        return (warning if faithful else problem)("api_error.empty")
    if streamed != report.replies[0].checked:
        return (warning if streamed else problem)("api_error.stream", streamed=streamed[:80])
    if set(reasons) != {"length"}:
        return None
    limit = max(request["max_tokens"] for request in requests)
    if any(probe.stopped for probe in probes):
        return problem("never_stops.served", tokens=limit)
    taught = any(probe.should_stop for probe in probes)
    return warning("never_stops.trained" if taught else "not_checked.stopping", tokens=limit)


def _score(client: Client, reference: Reference, report: Report) -> Problem | None:
    """Tuning kept and drift come from the same numbers. Records the drift check, and returns the other."""
    assert report.precision
    found = measure(reference, [client.score(p.prompt_ids, p.reply_ids, p.top_ids) for p in reference.probes])
    report.tuning_kept, report.drift = found.kept, found.drift
    report.drift_allowed = allowed_drift(reference, report.precision)
    report.checks["drift"] = Check.of(judge_drift(found, report.drift_allowed, report.precision))
    return judge_kept(found, reference.noise)


def judge_kept(found: Measures, noise: float) -> Problem | None:
    if found.kept is None:
        return problem("tuning_lost.nothing_learned")
    if found.signal < max(_FAINT_SIGNAL, 2 * noise):  # too faint to tell kept from lost
        return warning("barely_trained.any", signal=found.signal)
    kept = max(0.0, found.kept)
    if kept < _LOST and found.drift < 1.25 * found.signal:  # further away, it is not the base either
        return problem("tuning_lost.like_base", kept=kept)
    if not _LOST <= kept <= 1 / _LOST:
        return problem("tuning_changed.scale", kept=found.kept)
    if kept < _WEAKENED:
        return warning("tuning_lost.weakened", kept=kept)
    return warning("tuning_changed.scale", kept=kept) if kept > 1 / _WEAKENED else None


def judge_drift(found: Measures, allowed: float, precision: str) -> Problem | None:
    if found.drift <= allowed:
        return None
    level = warning if found.drift < _SMALL_DRIFT * found.signal else problem
    return level("tuning_changed.drift", drift=found.drift, allowed=allowed, precision=precision)
