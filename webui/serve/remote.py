"""Ask a model at someone else's URL, which may throttle, fail now and then, or refuse some of OpenAI's fields."""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import tenacity

from webui.core.problems import ProblemError, error
from webui.data.conversation import text_of
from webui.serve.client import Client, refusal
from webui.serve.protocol.answer import Answer, Json
from webui.serve.protocol.errors import read_error
from webui.serve.saved import SavedReplies

_RETRIES = 8
_TRANSIENT_STATUSES = (408, 409, 429)  # and any 5xx
_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=8) + tenacity.wait_random(0, 0.25)
_WAIT_HEADERS = {"retry-after-ms": 0.001, "retry-after": 1}  # with their units, in seconds
_MAX_WAIT_SECONDS = 120
_OLLAMAS_LEAST_CONTEXT = 2048  # tokens, of its defaults. A text has no more tokens than bytes.
_TIMEOUT = httpx.Timeout(600, connect=10)
_STATUSES_OF_A_BAD_REQUEST = (400, 403, 422)
# What a server may be unable to do, by how its refusal says so. Servers agree on no code for that.
# Whoever asks for log-probabilities or for a schema must cope without them.
_LIMITATIONS = {
    "max_tokens": re.compile(r"max_completion_tokens|(unsupported|unknown) parameter\W+max_tokens", re.IGNORECASE),
    "temperature": re.compile("temperature"),
    "logprobs": re.compile("logprobs"),
    "response_format": re.compile("response_format"),
    "whole_reply": re.compile(r"non-stream|非流式|stream ?= ?false|stream mode", re.IGNORECASE),
}
# Some servers answer with a 400 where others end the reply for this reason.
_ENDINGS_AS_ERRORS = {
    "length": re.compile("max_tokens or model output limit was reached"),
    "content_filter": re.compile(
        "content_filter|content_policy_violation|data_inspection_failed|Content Exists Risk|flagged_input"
    ),
}
# Servers have finish reasons of their own. Some stand for one of OpenAI's, and some say that the server gave up.
_FINISH_REASONS = {"model_length": "length", "max_tokens": "length", "sensitive": "content_filter"}
_GAVE_UP = re.compile("error|insufficient|abort|cancel|timeout", re.IGNORECASE)


class RemoteModel(Client):
    def __init__(self, url: str, model: str | None, key: str | None, saved: SavedReplies | None = None) -> None:
        super().__init__(url=url, model=model, key=key, timeout=_TIMEOUT)
        self._http.follow_redirects = True  # httpx sends the key to no other host
        self._limitations: set[str] = set()  # those that this server has shown
        self._saved = saved
        if not model:
            with Client(url=url, model=None, key=key) as client:  # which reports a wrong URL at once
                self.model = client.with_only_model().model

    def _send(self, request: httpx.Request) -> httpx.Response:
        """Tries again after a transient failure. The last try's response or error is what counts."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx.TransportError) | tenacity.retry_if_result(_is_transient),
            wait=_seconds_to_wait,
            stop=tenacity.stop_after_attempt(1 + _RETRIES),
            retry_error_callback=lambda state: state.outcome.result() if state.outcome else None,
        )
        return retrying(lambda: _with_true_status(self._http.send(request)))

    def answer(self, stream: bool = False, **body: Any) -> Answer:
        """The reply is asked for whole, so that it can be saved."""
        body = {name: value for name, value in body.items() if value is not None}
        if self._saved is None:
            return _answer_in(self._completion(body))
        return _answer_in(self._saved.reply_to([self.url, self.model, body], partial(self._completion, body)))

    def _completion(self, body: Json) -> Json:
        """Returns a completion in OpenAI's form. What the server can't do is avoided from then on."""
        limitations = set(self._limitations)
        while True:
            try:
                completion = self._ask(body, limitations)
            except ProblemError as failure:
                if failure.problem.params.get("status") not in _STATUSES_OF_A_BAD_REQUEST:
                    raise
                if ending := _first_match(_ENDINGS_AS_ERRORS, failure.problem.detail):
                    return Answer(finish_reason=ending).as_completion()
                limitation = _limitation_in(failure.problem.detail, {*body, "whole_reply"} - limitations)
                if limitation is None:
                    raise
                limitations.add(limitation)
            else:
                _answer_in(completion)  # one in another form, or one that broke off, must not be saved
                if completion.get("system_fingerprint") == "fp_ollama":
                    self._require_whole_prompt(body["messages"])
                self._limitations |= limitations  # only now is it sure that the refusal did not just quote the row
                return completion

    def _require_whole_prompt(self, messages: list[Json]) -> None:
        """Ollama cuts a prompt that is too long, and says nothing. Only its own API can be told to refuse instead."""
        turns = [{"role": turn["role"], "content": text_of(turn) if turn.get("content") else ""} for turn in messages]
        if len(json.dumps(turns, ensure_ascii=False).encode()) > _OLLAMAS_LEAST_CONTEXT:
            body = {"model": self.model, "messages": turns, "stream": False, "options": {"num_predict": 1}}
            with self._request(self.url.rstrip("/").removesuffix("/v1") + "/api/chat", body | {"truncate": False}):
                pass

    def _ask(self, body: Json, limitations: set[str]) -> Json:
        sent = {name: value for name, value in body.items() if name not in limitations}
        if "max_tokens" in limitations:
            sent["max_completion_tokens"] = body.get("max_tokens")
        if "whole_reply" in limitations:
            answer = super().answer(stream=True, stream_options={"include_usage": True}, **sent)
            answer.finish_reason = answer.finish_reason or "abort"
            return answer.as_completion()
        with self._request("chat/completions", {"model": self.model, **sent}) as response:
            return json.loads(response.read())


def _with_true_status(response: httpx.Response) -> httpx.Response:
    """OpenRouter sends its 200 before the model has answered, and then puts an error's status into the body."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        completion = response.json()
        failure = completion.get("error") or completion["choices"][0]["error"]
        if response.is_success:
            status = failure.get("code") if failure.get("code") in range(400, 600) else 500
            return httpx.Response(status, json={"error": failure})
    return response


def _is_transient(response: httpx.Response) -> bool:
    return response.status_code in _TRANSIENT_STATUSES or response.is_server_error


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """Returns as long as the server has asked for, or else ever longer."""
    headers = state.outcome.result().headers if state.outcome and not state.outcome.failed else {}
    for name, unit in _WAIT_HEADERS.items():
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) > 0:
                return min(seconds, _MAX_WAIT_SECONDS)
    return _BACKOFF(state)


def _first_match(patterns: dict[str, re.Pattern[str]], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if pattern.search(text)), None)


def _limitation_in(refused: str, possible: set[str]) -> str | None:
    message, param = read_error(refused)
    if param in possible & _LIMITATIONS.keys() and "unsupported_" in refused:
        return param
    return _first_match({name: _LIMITATIONS[name] for name in _LIMITATIONS if name in possible}, f"{param} {message}")


def _answer_in(completion: Json) -> Answer:
    answer = Answer()
    try:
        answer.add(completion["choices"][0])
        answer.count(completion)
    except (LookupError, TypeError, AttributeError) as cause:
        raise error("api_error.shape", path="chat/completions", cause=repr(cause)[:200]) from cause
    finish_reason = str(answer.finish_reason)
    if _GAVE_UP.search(finish_reason):
        raise refusal(500, f'The reply ended in "{finish_reason}".')
    answer.finish_reason = _FINISH_REASONS.get(finish_reason.lower(), answer.finish_reason)
    return answer
