"""Ask a model at someone else's URL, which may throttle, fail now and then, or refuse some of OpenAI's fields."""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import tenacity

from webui.core.problems import ProblemError, error
from webui.serve.client import Client, refusal
from webui.serve.protocol.answer import Answer, Json
from webui.serve.protocol.errors import read_error
from webui.serve.saved import SavedReplies

_RETRIES = 8
_PASSING_STATUSES = (408, 409, 429)  # and any 5xx
_BACKOFF = tenacity.wait_exponential_jitter(initial=0.5, max=8, jitter=0.25)
_WAIT_HEADERS = {"retry-after-ms": 0.001, "retry-after": 1}  # with their units, in seconds
_MAX_WAIT_SECONDS = 120
_TIMEOUT = httpx.Timeout(600, connect=10)
# OpenAI's reasoning models refuse these, and other servers know no other limit than `max_tokens`.
_OLDER_FIELDS = ("max_tokens", "temperature")
# Whoever sends these must cope without them.
_OPTIONAL_FIELDS = ("logprobs", "response_format")
_STATUSES_OF_A_BAD_FIELD = (400, 403, 422)
# Servers have finish reasons of their own. Some stand for one of OpenAI's, and some say that the server gave up.
_FINISH_REASONS = {"model_length": "length", "max_tokens": "length", "sensitive": "content_filter"}
_GAVE_UP = re.compile("error|insufficient|abort|cancel|timeout", re.IGNORECASE)


class RemoteModel(Client):
    def __init__(self, url: str, model: str | None, key: str | None, saved: SavedReplies | None = None) -> None:
        super().__init__(url=url, model=model, key=key, timeout=_TIMEOUT)
        self._http.follow_redirects = True  # httpx sends the key to no other host
        self._refused: set[str] = set()  # the fields that this server has refused
        self._saved = saved
        if not model:
            with Client(url=url, model=None, key=key) as client:  # which reports a wrong URL at once
                self.model = client.with_only_model().model

    def _send(self, request: httpx.Request) -> httpx.Response:
        """Tries again after a failure that may pass. The last try's response or error is what counts."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx.TransportError) | tenacity.retry_if_result(_may_pass),
            wait=_seconds_to_wait,
            stop=tenacity.stop_after_attempt(1 + _RETRIES),
            retry_error_callback=lambda state: state.outcome.result() if state.outcome else None,
        )
        return retrying(self._http.send, request)

    def answer(self, stream: bool = False, **body: Any) -> Answer:
        """The reply is asked for whole, so that it can be saved."""
        body = {name: value for name, value in body.items() if value is not None}
        if self._saved is None:
            return _answer_in(self._completion(body))
        return _answer_in(self._saved.reply_to([self._url, self.model, body], partial(self._completion, body)))

    def _completion(self, body: Json) -> Json:
        """Returns a completion in OpenAI's form. A field that the server refuses is left out from then on."""
        while True:
            sent = {name: value for name, value in body.items() if name not in self._refused}
            if "max_tokens" in body and "max_tokens" not in sent:
                sent["max_completion_tokens"] = body["max_tokens"]
            try:
                with self._request("chat/completions", {"model": self.model, **sent}) as response:
                    completion = json.loads(response.read())
            except ProblemError as failure:
                field = _refused_field(failure, sent)
                if field is None:
                    raise
                self._refused.add(field)
            else:
                _answer_in(completion)  # one in another form, or one that broke off, must not be saved
                return completion


def _may_pass(response: httpx.Response) -> bool:
    return response.status_code in _PASSING_STATUSES or response.is_server_error


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """Returns as long as the server has asked for, or else ever longer."""
    headers = state.outcome.result().headers if state.outcome and not state.outcome.failed else {}
    for name, unit in _WAIT_HEADERS.items():
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) > 0:
                return min(seconds, _MAX_WAIT_SECONDS)
    return _BACKOFF(state)


def _refused_field(failure: ProblemError, sent: Json) -> str | None:
    if failure.problem.params.get("status") not in _STATUSES_OF_A_BAD_FIELD:
        return None
    body = failure.problem.detail
    _, param = read_error(body)
    if param in _OLDER_FIELDS and param in sent and "unsupported_" in body:
        return param
    # Servers agree on no code for this, but they name the field.
    return next((field for field in _OPTIONAL_FIELDS if field in sent and field in body), None)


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
