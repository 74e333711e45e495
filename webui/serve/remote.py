"""Ask a model at someone else's URL, which may throttle, fail now and then, or refuse some of OpenAI's older fields."""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import openai

from webui.core.problems import error
from webui.serve.answer import Answer, Json
from webui.serve.client import Client, is_loopback, refusal

_RETRIES = 8  # with the client's own backoff, which honours Retry-After
_TIMEOUT_SECONDS = 600


class Remote:
    """Each reply is added to a file as it comes, so that a job that is resumed asks nothing twice."""

    def __init__(self, url: str, model: str | None, key: str | None, saved_replies: Path) -> None:
        if not model:
            with Client(url=url, model=None, key=key) as client:
                model = client.with_some_model().model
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
        self._file = saved_replies
        self._lock = threading.Lock()
        self._saved: dict[str, Json] = {}
        if saved_replies.exists():
            for line in saved_replies.read_bytes().splitlines():
                with suppress(ValueError):  # one that a killed job left unfinished
                    self._saved |= json.loads(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def answer(self, **body: Any) -> Answer:
        body = {name: value for name, value in body.items() if value is not None}
        digest = hashlib.sha256(json.dumps([self._url, self.model, body]).encode()).hexdigest()
        completion = self._saved.get(digest) or self._complete(body)
        answer = Answer()
        try:
            answer.add(completion["choices"][0])
        except (LookupError, TypeError, AttributeError) as cause:
            raise error("api_error.shape", path="chat/completions", cause=repr(cause)[:200]) from cause
        if digest not in self._saved:
            with self._lock, self._file.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps({digest: completion}) + "\n")
        return answer

    def _complete(self, body: Json) -> Json:
        """OpenAI's reasoning models refuse `max_tokens` and any temperature, and other servers know no other limit."""
        while True:
            sent = {name: value for name, value in body.items() if name not in self._refused}
            if "max_tokens" in body and "max_tokens" not in sent:
                sent["max_completion_tokens"] = body["max_tokens"]
            try:
                create = self._client.chat.completions.with_raw_response.create
                return json.loads(create(model=self.model, **sent, extra_headers=self._headers).content)  # type: ignore[arg-type]
            except openai.APIStatusError as failure:
                is_unsupported = str(failure.code).startswith("unsupported_")
                if not (is_unsupported and failure.param in sent.keys() & {"max_tokens", "temperature"}):
                    raise refusal(failure.status_code, failure.response.text) from failure
                self._refused.add(str(failure.param))
            except openai.APIConnectionError as cause:
                raise error("api_error.unreachable", url=self._url, cause=str(cause)) from cause
            except ValueError as cause:
                raise error("api_error.shape", path="chat/completions", cause=repr(cause)[:200]) from cause
