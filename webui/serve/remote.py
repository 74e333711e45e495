"""Ask a model at someone else's URL, which may throttle, fail now and then, or refuse some of OpenAI's fields."""

import json
import re
from functools import partial
from typing import Any, Self

import openai

from webui.core.problems import error
from webui.serve.client import Client, is_loopback, refusal
from webui.serve.protocol.answer import Answer, Json
from webui.serve.saved import SavedReplies

_RETRIES = 8  # with the client's own backoff, which honours Retry-After
_TIMEOUT_SECONDS = 600
# OpenAI's reasoning models refuse these, and other servers know no other limit than `max_tokens`.
_OLDER_FIELDS = ("max_tokens", "temperature")
# Whoever sends these must cope without them.
_OPTIONAL_FIELDS = ("logprobs", "response_format")
_STATUSES_OF_A_BAD_FIELD = (400, 403, 422)
# Servers have finish reasons of their own. Some stand for one of OpenAI's, and some say that the server gave up.
_FINISH_REASONS = {"model_length": "length", "max_tokens": "length", "sensitive": "content_filter"}
_GAVE_UP = re.compile("error|insufficient|abort|cancel|timeout", re.IGNORECASE)


class RemoteModel:
    def __init__(self, url: str, model: str | None, key: str | None, saved: SavedReplies | None = None) -> None:
        if not model:
            with Client(url=url, model=None, key=key) as client:
                model = client.with_only_model().model
        self.model = model
        self._url = url
        # The client would take these from OpenAI's own variables, which are not meant for this host.
        self._headers: Json = {"OpenAI-Organization": openai.Omit(), "OpenAI-Project": openai.Omit()}
        if not key:
            self._headers["Authorization"] = openai.Omit()
        self._client = openai.OpenAI(
            base_url=url,
            api_key=key or "none",
            max_retries=_RETRIES,
            timeout=_TIMEOUT_SECONDS,
            http_client=openai.DefaultHttpxClient(trust_env=not is_loopback(url)),
        )
        self._refused: set[str] = set()  # the fields that this server has refused
        self._saved = saved

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def answer(self, **body: Any) -> Answer:
        body = {name: value for name, value in body.items() if value is not None}
        if self._saved is None:
            return _answer_in(self._complete(body))
        return _answer_in(self._saved.reply_to([self._url, self.model, body], partial(self._complete, body)))

    def _complete(self, body: Json) -> Json:
        """Returns a completion in OpenAI's form. A field that the server refuses is left out from then on."""
        while True:
            sent = {name: value for name, value in body.items() if name not in self._refused}
            if "max_tokens" in body and "max_tokens" not in sent:
                sent["max_completion_tokens"] = body["max_tokens"]
            try:
                create = self._client.chat.completions.with_raw_response.create
                completion = json.loads(create(model=self.model, **sent, extra_headers=self._headers).content)  # type: ignore[arg-type]
            except openai.APIStatusError as failure:
                field = _refused_field(failure, sent)
                if field is None:
                    raise refusal(failure.status_code, failure.response.text) from failure
                self._refused.add(field)
            except openai.APIConnectionError as cause:
                raise error("api_error.unreachable", url=self._url, cause=str(cause)) from cause
            except ValueError as cause:
                raise error("api_error.shape", path="chat/completions", cause=repr(cause)[:200]) from cause
            else:
                _answer_in(completion)  # one in another form, or one that broke off, must not be saved
                return completion


def _refused_field(failure: openai.APIStatusError, sent: Json) -> str | None:
    if str(failure.code).startswith("unsupported_") and failure.param in _OLDER_FIELDS and failure.param in sent:
        return failure.param
    if failure.status_code not in _STATUSES_OF_A_BAD_FIELD:
        return None
    # Servers agree on no code for this, but they name the field.
    return next((field for field in _OPTIONAL_FIELDS if field in sent and field in failure.response.text), None)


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
