"""The smoke chat: does the server answer, stream and stop as a client expects?"""

from dataclasses import dataclass
from typing import Any

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import Reply, Report
from webui.data import thinking
from webui.data.images import drawn
from webui.data.layouts import IMAGE_MARK, Conversation, text_of
from webui.serve.client import Client, reasoning_of
from webui.verify.reference import GENERAL_QUESTIONS, IMAGE_QUESTION, Probe, Reference

SMOKE_PROBES = 4
_UNKNOWN_REPLY_TOKENS = 96
_IMAGE_REPLY_TOKENS = 16
_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")

Request = dict[str, Any]


@dataclass(frozen=True)
class _Heard:
    answer: str
    reasoning: str
    finish_reason: str | None
    limit: int
    prompt_tokens: int

    @property
    def shown(self) -> str:
        return thinking.shown(self.reasoning, self.answer)

    @property
    def was_cut(self) -> bool:
        return self.finish_reason == "length"

    @property
    def was_cut_while_thinking(self) -> bool:
        return self.was_cut and bool(self.reasoning.strip()) and not self.answer.strip()


def _ask(client: Client, request: Request) -> _Heard:
    completion = client.complete(**request, temperature=0)
    choice = completion["choices"][0]
    return _Heard(
        answer=choice["message"]["content"],
        reasoning=reasoning_of(choice["message"]),
        finish_reason=choice.get("finish_reason"),
        limit=request["max_tokens"],
        prompt_tokens=(completion.get("usage") or {}).get("prompt_tokens") or 0,
    )


def _with_room_to_think(client: Client, request: Request, first: _Heard, context: int | None) -> _Heard:
    """The same question again. A server whose context is not known may refuse so long a reply."""
    limit = first.limit + thinking.ROOM_TOKENS
    if context:
        limit = max(first.limit, min(limit, context - first.prompt_tokens))
    try:
        return _ask(client, request | {"max_tokens": limit})
    except ProblemError as failure:
        if context or failure.problem.params.get("status") != 400:
            raise
        return first


def _question(messages: list[dict[str, Any]]) -> str:
    return next(text_of(each) for each in reversed(messages) if each["role"] == "user")


def _request_for(probe: Probe) -> Request:
    # Rounding may choose other words, so a reply that stopped gets room to be longer.
    limit = 2 * len(probe.reply_ids) + 16 if probe.stopped else len(probe.reply_ids)
    return {"messages": probe.messages, "tools": probe.tools, "max_tokens": limit}


def _chosen_probes(reference: Reference) -> list[Probe]:
    short = reference.probes[:-1] or reference.probes  # the last is the long one
    return sorted(short, key=lambda probe: not probe.stopped)[:SMOKE_PROBES]


def smoke_chat(
    client: Client, reference: Reference | None, report: Report, sees: bool = False, context: int | None = None
) -> Problem | None:
    """Fills in the report's replies."""
    probes = _chosen_probes(reference) if reference else []
    requests = [_request_for(probe) for probe in probes]
    report.replies = [Reply(prompt=_question(p.messages), base=p.base_reply, tuned=p.reply) for p in probes]
    if not reference:
        for question in GENERAL_QUESTIONS[:2]:
            requests.append({"messages": [{"role": "user", "content": question}], "max_tokens": _UNKNOWN_REPLY_TOKENS})
            report.replies.append(Reply(prompt=question))
    if sees and not any(probe.has_images for probe in probes):
        turns = Conversation([{"role": "user", "content": IMAGE_MARK + IMAGE_QUESTION}], images=[drawn()]).turns()
        requests.append({"messages": turns, "max_tokens": _IMAGE_REPLY_TOKENS})
        report.replies.append(Reply(prompt=_question(turns)))

    heard = [_ask(client, request) for request in requests]
    plain_first = heard[0]
    thought = [at for at, each in enumerate(heard) if each.was_cut and each.reasoning.strip()]
    if thought and all(each.was_cut for each in heard):
        heard[thought[0]] = _with_room_to_think(client, requests[thought[0]], heard[thought[0]], context)
    for reply, each in zip(report.replies, heard, strict=True):
        reply.checked = each.shown
    pieces = list(client.pieces(**requests[0], temperature=0))
    last_reason = next((piece.finish_reason for piece in reversed(pieces) if piece.finish_reason), None)
    for reason in [*(each.finish_reason for each in heard), last_reason]:
        if reason not in _FINISH_REASONS:
            return problem("api_error.finish_reason", reason="null" if reason is None else reason)
    streamed = thinking.shown("".join(piece.reasoning for piece in pieces), "".join(piece.text for piece in pieces))
    return _judge_answers(heard, probes) or _judge_stream(streamed, plain_first) or _judge_stopping(heard, probes)


def _judge_answers(heard: list[_Heard], probes: list[Probe]) -> Problem | None:
    """A reply that ends with only its reasoning is as empty, to a client, as one without."""
    if any(each.answer.strip() for each in heard):
        return None
    if all(each.was_cut_while_thinking for each in heard):
        return None  # whether it would ever answer is a question of stopping
    # Faithful silence is the training's doing, not this step's.
    is_faithful = bool(probes) and all(p.stopped or not p.reply.strip() for p in probes)
    is_faithful = is_faithful and not any(thinking.answer_in(p.reply).strip() for p in probes)
    level = warning if is_faithful else problem
    if any(each.reasoning.strip() for each in heard):
        return level("api_error.only_reasoning")
    return level("api_error.empty")


def _judge_stream(streamed: str, plain: _Heard) -> Problem | None:
    if "".join(streamed.split()) == "".join(plain.shown.split()):  # parsers space calls anew
        return None
    return (warning if streamed else problem)("api_error.stream", streamed=streamed[:80])


def _judge_stopping(heard: list[_Heard], probes: list[Probe]) -> Problem | None:
    if not all(each.was_cut for each in heard):
        return None
    limit = max(each.limit for each in heard)
    if any(probe.stopped for probe in probes):
        return problem("never_stops.served", tokens=limit)
    was_taught = any(probe.should_stop for probe in probes)
    return warning("never_stops.trained" if was_taught else "not_checked.stopping", tokens=limit)
