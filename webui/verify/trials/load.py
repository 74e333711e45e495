"""Does a server answer the same among other requests as alone, and does it read a long prompt whole?"""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import Report
from webui.serve.client import Client
from webui.serve.protocol.answer import Answer, Json
from webui.system.devices import held_cards
from webui.verify.reference import GENERAL_QUESTIONS, Reference

_QUESTIONS = GENERAL_QUESTIONS[:3]
_COPIES = 2  # of each question, among the requests that are sent at once
_REPLY_TOKENS = 5
_TOP_TOKENS = 5
_CONCURRENT_MARGIN = 2  # times the allowance, as both replies have rounding in them

_FILLER = " the"
_TIMED_FILLERS = 256
_LAST_TOKENS = 8  # of the context, which are left for the reply
_CUT_SHARE = 0.98  # a prompt counts as cut if the server read less of it
# The time that the long prompt may take, unless the check is thorough.
_SECONDS_ON_CPU = 2
_SECONDS_ELSEWHERE = 20
# It grows in steps, as the time of a short prompt says little about one that is hundreds of times as long.
_MIN_GROWTH = 2
_MAX_GROWTH = 16


def try_concurrent(client: Client, allowed_drift: float) -> Problem | None:
    """Compares log-probabilities, which show a fault in batching long before the words do."""
    options: Json = {"logprobs": True, "top_logprobs": _TOP_TOKENS}

    def ask(question: str) -> Answer:
        messages = [{"role": "user", "content": question}]
        return client.answer(messages=messages, max_tokens=_REPLY_TOKENS, temperature=0, **options)

    try:
        alone = [ask(question) for question in _QUESTIONS]
    except ProblemError:  # some servers refuse log-probabilities
        options.clear()
        alone = [ask(question) for question in _QUESTIONS]
    try:
        with ThreadPoolExecutor(_COPIES * len(_QUESTIONS)) as pool:
            together = list(pool.map(ask, _COPIES * _QUESTIONS))
    except ProblemError as failure:
        if failure.problem.params.get("status") == HTTPStatus.TOO_MANY_REQUESTS:
            return warning("not_checked.concurrent")
        raise

    pairs = list(zip(_COPIES * alone, together, strict=True))
    differences = [difference for pair in pairs for difference in _logprob_differences(*pair)]
    if differences:
        drift = math.sqrt(sum(difference**2 for difference in differences) / len(differences))
        allowed = _CONCURRENT_MARGIN * allowed_drift
        return problem("api_error.concurrent", drift=drift, allowed=allowed) if drift > allowed else None
    changed = sum((one.text, one.reasoning) != (other.text, other.reasoning) for one, other in pairs)
    if changed > len(pairs) / 2:
        return warning("api_error.concurrent_words", count=changed, total=len(pairs))
    return None


def _logprob_differences(alone: Answer, together: Answer) -> Iterator[float]:
    """Yields the change of each listed token, up to where the replies part."""
    for one, other in zip(alone.logprobs, together.logprobs, strict=False):
        listed = _listed(other)
        for token, logprob in _listed(one).items():
            if token in listed:
                yield listed[token] - logprob
            elif listed:  # it fell at least to the last that is listed
                yield min(0, min(listed.values()) - logprob)
        if one["token"] != other["token"]:
            return


def _listed(position: Json) -> dict[str, float]:
    entries = position.get("top_logprobs") or []
    texts = [entry["token"] for entry in entries]  # parts of characters all read alike
    return {entry["token"]: entry["logprob"] for entry in entries if texts.count(entry["token"]) == 1}


def trained_context(reference: Reference | None) -> int | None:
    config = reference.config if reference else {}
    return (config.get("text_config") or config).get("max_position_embeddings")


def try_long_prompt(client: Client, report: Report, is_own_engine: bool, thorough: bool) -> Problem | None:
    """Sends a prompt that ends just before the context does, or as long a one as the time allows."""
    assert report.context

    def tokens_read(fillers: int) -> int | None:
        messages = [{"role": "user", "content": "Repeat" + fillers * _FILLER}]
        return client.answer(messages=messages, max_tokens=2, temperature=0).prompt_tokens

    without_filler = tokens_read(0)
    if without_filler is None:
        return warning("not_checked.long_prompt")
    room = report.context - _LAST_TOKENS - without_filler
    timed_fillers = min(_TIMED_FILLERS, room // len(_FILLER))
    if timed_fillers < 1:
        return warning("not_checked.long_prompt")
    began = time.monotonic()
    timed_tokens = (tokens_read(timed_fillers) or 0) - without_filler
    seconds = time.monotonic() - began
    if timed_tokens <= 0:
        return warning("not_checked.long_prompt")

    tokens_per_filler = math.ceil(timed_tokens / timed_fillers)
    most_fillers = room // tokens_per_filler
    budget = _SECONDS_ON_CPU if is_own_engine and not held_cards() else _SECONDS_ELSEWHERE
    deadline = math.inf if thorough else time.monotonic() + budget
    fillers = timed_fillers
    while True:
        affordable = int(fillers * min(_MAX_GROWTH, (deadline - time.monotonic()) / seconds))
        fillers = most_fillers if thorough else min(most_fillers, max(fillers, affordable))
        sent = without_filler + fillers * timed_tokens // timed_fillers
        began = time.monotonic()
        try:
            read = tokens_read(fillers) or 0
        except ProblemError as failure:
            is_refusal = failure.problem.params.get("status") == HTTPStatus.BAD_REQUEST
            if is_refusal and not is_own_engine:  # its context is shorter than the model's, and it says so
                return warning("not_checked.long_prompt")
            return warning("api_error.long_prompt", tokens=sent, context=report.context, cause=failure.problem)
        if read < _CUT_SHARE * sent:
            return warning("api_error.prompt_cut", tokens=sent, read=read)
        seconds = time.monotonic() - began
        if fillers == most_fillers or time.monotonic() + _MIN_GROWTH * seconds > deadline:
            report.longest_prompt = read
            return None
