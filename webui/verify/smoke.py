"""The smoke chat: does the server answer, stream and stop as a client expects?"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import ProbeReplies, Report
from webui.data.conversation import IMAGE_MARK, Conversation, text_of
from webui.data.images import sample_image
from webui.data.tokenize import thinking
from webui.serve.client import Client
from webui.serve.protocol.answer import reasoning_of
from webui.verify.reference import GENERAL_QUESTIONS, IMAGE_QUESTION, Probe, Reference

SMOKE_PROBES = 4
_GENERAL_QUESTIONS_ASKED = 2  # of a model without a reference
_UNKNOWN_REPLY_TOKENS = 96
_IMAGE_REPLY_TOKENS = 16
_SPARE_REPLY_TOKENS = 16
_QUOTED_CHARACTERS = 80
_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")

Request = dict[str, Any]


@dataclass(frozen=True)
class _Response:
    answer: str
    reasoning: str
    finish_reason: str | None
    max_tokens: int  # of the request
    prompt_tokens: int

    @property
    def shown(self) -> str:
        return thinking.shown(self.reasoning, self.answer)

    @property
    def has_answer(self) -> bool:
        return bool(self.answer.strip())

    @property
    def has_reasoning(self) -> bool:
        return bool(self.reasoning.strip())

    @property
    def was_cut(self) -> bool:
        return self.finish_reason == "length"

    @property
    def was_cut_while_thinking(self) -> bool:
        return self.was_cut and self.has_reasoning and not self.has_answer


def smoke_chat(
    client: Client,
    reference: Reference | None,
    report: Report,
    takes_images: bool = False,
    context: int | None = None,
    at_once: int = 1,
) -> Problem | None:
    """Asks a few questions, streams the first again, and judges the responses. Fills in the report's replies."""
    probes = _chosen_probes(reference) if reference else []
    requests = [_request_for(probe) for probe in probes]
    report.replies = [
        ProbeReplies(prompt=_last_question(probe.messages), base=probe.base_reply, tuned=probe.reply)
        for probe in probes
    ]
    other_requests = [] if reference else _general_requests()
    if takes_images and not any(probe.has_images for probe in probes):
        other_requests.append(_image_request())
    for request in other_requests:
        requests.append(request)
        report.replies.append(ProbeReplies(prompt=_last_question(request["messages"])))

    with ThreadPoolExecutor(at_once) as pool:
        responses = list(pool.map(partial(_ask, client), requests))
    unstreamed = responses[0]  # under the same limit as the stream, even if it is asked again below
    if all(response.was_cut for response in responses):
        for index, response in enumerate(responses):
            if response.has_reasoning:
                responses[index] = _ask_with_room_to_think(client, requests[index], response, context)
                break
    for reply, response in zip(report.replies, responses, strict=True):
        reply.checked = response.shown

    began = time.monotonic()
    pieces = list(client.pieces(**requests[0], temperature=0))
    report.reply_seconds = time.monotonic() - began
    stream_finish_reason = next((piece.finish_reason for piece in reversed(pieces) if piece.finish_reason), None)
    streamed_reasoning = "".join(piece.reasoning for piece in pieces)
    streamed_answer = "".join(piece.text for piece in pieces)
    streamed = thinking.shown(streamed_reasoning, streamed_answer)
    if _judge_stream(streamed, unstreamed):  # a cache or a batch rounds otherwise, which can tip a close choice
        unstreamed = _ask(client, requests[0])
    return (
        _judge_finish_reasons([*(response.finish_reason for response in responses), stream_finish_reason])
        or _judge_special_words(responses, probes)
        or _judge_answers(responses, probes)
        or _judge_stream(streamed, unstreamed)
        or _judge_stopping(responses, probes)
    )


def _chosen_probes(reference: Reference) -> list[Probe]:
    """Returns a few short probes, with those first whose reply stopped by itself."""
    short = reference.probes[:-1] or reference.probes  # the last is the long one
    return sorted(short, key=lambda probe: (not probe.stopped, not probe.special_words))[:SMOKE_PROBES]


def _request_for(probe: Probe) -> Request:
    max_tokens = len(probe.reply_ids)
    if probe.stopped:  # rounding may choose other words, so it gets room to be longer
        max_tokens = 2 * max_tokens + _SPARE_REPLY_TOKENS
    return {"messages": probe.messages, "tools": probe.tools, "max_tokens": max_tokens}


def _general_requests() -> list[Request]:
    return [
        {"messages": [{"role": "user", "content": question}], "max_tokens": _UNKNOWN_REPLY_TOKENS}
        for question in GENERAL_QUESTIONS[:_GENERAL_QUESTIONS_ASKED]
    ]


def _image_request() -> Request:
    conversation = Conversation([{"role": "user", "content": IMAGE_MARK + IMAGE_QUESTION}], images=[sample_image()])
    return {"messages": conversation.turns(), "max_tokens": _IMAGE_REPLY_TOKENS}


def _last_question(messages: list[dict[str, Any]]) -> str:
    return next(text_of(message) for message in reversed(messages) if message["role"] == "user")


def _ask(client: Client, request: Request) -> _Response:
    completion = client.complete(**request, temperature=0)
    choice = completion["choices"][0]
    usage = completion.get("usage") or {}
    return _Response(
        answer=choice["message"]["content"],
        reasoning=reasoning_of(choice["message"]),
        finish_reason=choice.get("finish_reason"),
        max_tokens=request["max_tokens"],
        prompt_tokens=usage.get("prompt_tokens") or 0,
    )


def _ask_with_room_to_think(client: Client, request: Request, first: _Response, context: int | None) -> _Response:
    """Asks again with a higher limit. A server whose context is not known may refuse that, and `first` then stands."""
    max_tokens = first.max_tokens + thinking.ROOM_TOKENS
    if context:
        room_in_context = context - first.prompt_tokens
        max_tokens = max(first.max_tokens, min(max_tokens, room_in_context))
    try:
        return _ask(client, request | {"max_tokens": max_tokens})
    except ProblemError as failure:
        if context or failure.problem.params.get("status") != HTTPStatus.BAD_REQUEST:
            raise
        return first


def _judge_finish_reasons(reasons: list[str | None]) -> Problem | None:
    for reason in reasons:
        if reason not in _FINISH_REASONS:
            return problem("api_error.finish_reason", reason="null" if reason is None else reason)
    return None


def _judge_special_words(responses: list[_Response], probes: list[Probe]) -> Problem | None:
    """Looks for a reply that is the trained model's but for its special tokens."""
    for response, probe in zip(responses, probes, strict=False):
        dropped = [token for token in probe.special_words if token in probe.reply and token not in response.shown]
        if dropped and _without_words(probe.reply, probe) == _without_words(response.shown, probe):
            return problem("api_error.dropped_token", token=dropped[0])
    return None


def _without_words(reply: str, probe: Probe) -> str:
    for token in probe.special_words:
        reply = reply.replace(token, "")
    return "".join(reply.split())


def _judge_answers(responses: list[_Response], probes: list[Probe]) -> Problem | None:
    """Requires some answer. A reply that ends with only its reasoning is as empty, to a client, as one without."""
    if any(response.has_answer for response in responses):
        return None
    if all(response.was_cut_while_thinking for response in responses):
        return None  # whether it would ever answer is a question of stopping
    # If the trained model was silent too, that is the training's doing and not this step's.
    is_faithful = bool(probes) and all(_was_silent(probe) for probe in probes)
    level = warning if is_faithful else problem
    if any(response.has_reasoning for response in responses):
        return level("api_error.only_reasoning")
    return level("api_error.empty")


def _was_silent(probe: Probe) -> bool:
    """Returns whether the trained model gave no answer, other than by being cut off in its reasoning."""
    has_nothing_to_come = probe.stopped or not probe.reply.strip()
    return has_nothing_to_come and not thinking.answer_in(probe.reply).strip()


def _judge_stream(streamed: str, unstreamed: _Response) -> Problem | None:
    # Whitespace is ignored, as servers' parsers format tool calls anew.
    if "".join(streamed.split()) == "".join(unstreamed.shown.split()):
        return None
    level = warning if streamed else problem
    return level("api_error.stream", streamed=streamed[:_QUOTED_CHARACTERS])


def _judge_stopping(responses: list[_Response], probes: list[Probe]) -> Problem | None:
    if not all(response.was_cut for response in responses):
        return None
    max_tokens = max(response.max_tokens for response in responses)
    if any(probe.stopped for probe in probes):
        return problem("never_stops.served", tokens=max_tokens)
    if any(probe.should_stop for probe in probes):
        return warning("never_stops.trained", tokens=max_tokens)
    return warning("not_checked.stopping", tokens=max_tokens)
