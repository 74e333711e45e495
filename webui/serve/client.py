"""The one way to talk to a model: the OpenAI API, on an engine's socket or at a URL."""

import copy
import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import httpx

from webui.core.problems import ProblemError, error
from webui.serve.protocol.answer import Answer, reasoning_of
from webui.serve.protocol.errors import read_error
from webui.serve.protocol.facts import EngineFacts
from webui.serve.protocol.sse import EventSplitter

JOB_HEADER = "x-tuneproof-job"
OWNER = "tuneproof"  # of each model that Tuneproof serves
TIMEOUT = httpx.Timeout(1800, connect=10)  # a large model on a CPU, behind other requests, is slow to begin
BULK_TIMEOUT = httpx.Timeout(7200, connect=10)  # in a full batch, each reply takes up to four times as long
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_MODELS_NAMED = 10


@dataclass(frozen=True)
class Piece:
    """One chunk of a streamed reply."""

    text: str
    reasoning: str
    finish_reason: str | None  # only the last piece has one


def _text_of(message: dict[str, Any]) -> str:
    """Returns the content, and then each tool call's name and arguments, which a stream sends in pieces."""
    parts = [message.get("content") or ""]
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        if function.get("name"):
            parts.append(f"{function['name']} ")
        parts.append(function.get("arguments") or "")
    return "".join(parts)


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in _LOOPBACK_HOSTS


def refusal(status: int, body: str) -> ProblemError:
    message, _ = read_error(body)
    return error("api_error.status", status=status, cause=message[:300], detail=body[:4000])


def _chunks(response: httpx.Response) -> Iterator[dict[str, Any]]:
    splitter = EventSplitter()
    for received in response.iter_bytes():
        for chunk in splitter.chunks(received):
            if "error" in chunk:
                raise refusal(500, json.dumps(chunk, ensure_ascii=False))
            yield chunk
        if splitter.has_ended:
            return


class Client:
    def __init__(
        self,
        *,
        model: str | None,
        socket: str | None = None,
        url: str = "http://engine/v1",
        key: str | None = None,
        timeout: float | httpx.Timeout = TIMEOUT,
    ) -> None:
        self.model = model
        self.url = url
        self._chat_defaults: dict[str, Any] = {}
        is_local = socket is not None or is_loopback(url)
        self._http = httpx.Client(
            base_url=url,
            transport=httpx.HTTPTransport(uds=socket) if socket else None,
            timeout=timeout,
            trust_env=not is_local,  # a proxy set for reaching the hub must not swallow local requests
        )
        if key:
            self._http.headers["authorization"] = f"Bearer {key}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @contextmanager
    def _request(self, path: str, body: dict[str, Any] | None = None) -> Iterator[httpx.Response]:
        """Yields the response. Whatever goes wrong with it, also with its shape inside the block, becomes a problem."""
        if body:
            body = {name: value for name, value in body.items() if value is not None}
        try:
            request = self._http.build_request("GET" if body is None else "POST", path, json=body)
            with closing(self._send(request)) as response:
                if response.status_code != 200:
                    raise refusal(response.status_code, response.read().decode("utf-8", "replace"))
                yield response
        except httpx.HTTPError as cause:
            raise error("api_error.unreachable", url=self.url, cause=str(cause) or type(cause).__name__) from cause
        except (ValueError, LookupError, TypeError, AttributeError) as cause:
            raise error("api_error.shape", path=path, cause=repr(cause)[:200]) from cause

    def _send(self, request: httpx.Request) -> httpx.Response:
        return self._http.send(request, stream=True)

    def _chat(self, body: dict[str, Any]) -> dict[str, Any]:
        return {"model": self.model, **self._chat_defaults, **body}

    def with_free_replies(self) -> Self:
        """Returns a client on the same connections, whose replies are not held to the model's form, nor declined."""
        client = copy.copy(self)
        client._chat_defaults = {"response_format": {"type": "text"}, "decline_unsure": False}
        return client

    def _listed(self, field: str) -> list[Any]:
        with self._request("models") as response:
            return [model.get(field) for model in json.loads(response.read())["data"]]

    def models(self) -> list[str]:
        return list(filter(None, self._listed("id")))

    def is_tuneproof(self) -> bool:
        try:
            return OWNER in self._listed("owned_by")
        except ProblemError:  # some servers list no models
            return False

    def with_only_model(self) -> Self:
        """Takes the server's only model, unless one was named."""
        if self.model:
            return self
        listed = self.models()
        if not listed:
            raise error("api_error.no_models", url=self.url)
        if len(listed) > 1:
            raise error("api_error.many_models", url=self.url, count=len(listed), names=listed[:_MODELS_NAMED])
        [self.model] = listed
        return self

    def complete(self, **body: Any) -> dict[str, Any]:
        """Returns a whole chat completion, whose first choice is sure to have a message with text for content."""
        with self._request("chat/completions", self._chat(body)) as response:
            completion = json.loads(response.read())
            message = completion["choices"][0]["message"]
            message["content"] = _text_of(message)
            return completion

    def answer(self, stream: bool = False, **body: Any) -> Answer:
        """Returns the first choice of a chat completion, as a program would put it together."""
        answer = Answer()
        with self._request("chat/completions", self._chat({"stream": stream or None, **body})) as response:
            for chunk in _chunks(response) if stream else [json.loads(response.read())]:
                for choice in chunk["choices"][:1]:
                    answer.add(choice)
                answer.count(chunk)
        return answer

    def continuation(self, prompt: str, **body: Any) -> tuple[str, int]:
        """Returns the text that follows the prompt, with no chat template, and the number of the prompt's tokens."""
        with self._request("completions", {"model": self.model, "prompt": prompt, **body}) as response:
            completion = json.loads(response.read())
            return completion["choices"][0]["text"], (completion.get("usage") or {}).get("prompt_tokens", 0)

    def pieces(self, **body: Any) -> Generator[Piece]:
        """Yields the reply as it is streamed. Closing the iterator stops the generation."""
        with self._request("chat/completions", self._chat({"stream": True, **body})) as response:
            for chunk in _chunks(response):
                for choice in chunk["choices"]:
                    delta = choice["delta"]
                    yield Piece(_text_of(delta), reasoning_of(delta), choice.get("finish_reason"))

    def confirm(self, job: str) -> None:
        """Raises unless a chat sent here is answered by this job."""
        body = {"model": self.model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        with self._request("chat/completions", body) as response:
            if response.headers.get(JOB_HEADER) != job:
                raise error("port_in_use.impostor", url=self.url)

    # Only Tuneproof's own engines answer the requests below. The gateway does not forward them.

    def _ask_engine(self, path: str, body: dict[str, Any] | None = None) -> Any:
        with self._request(f"http://engine/{path}", body) as response:
            return json.loads(response.read())

    def describe(self) -> EngineFacts:
        return EngineFacts.model_validate(self._ask_engine("describe"))

    def tokenize(self, messages: list[dict[str, Any]], tools: list[Any] | None, **body: Any) -> list[int]:
        return self._ask_engine("tokenize", {"model": self.model, "messages": messages, "tools": tools, **body})

    def encode(self, text: str) -> list[int]:
        return self._ask_engine("encode", {"text": text})

    def detokenize(self, ids: list[int]) -> str:
        return self._ask_engine("detokenize", {"ids": ids})

    def score(
        self,
        prompt_ids: list[int],
        reply_ids: list[int],
        candidates: list[list[int]],
        prompt: dict[str, Any] | None = None,
    ) -> list[list[float]]:
        """Returns the log-probability of each candidate token, at each position of the reply.

        The candidate `LIKELIEST` stands for whichever token is likeliest there. Give `prompt`, the messages behind
        `prompt_ids`, if they have images.
        """
        body = {
            "model": self.model,
            "prompt_ids": prompt_ids,
            "reply_ids": reply_ids,
            "candidates": candidates,
            "prompt": prompt,
        }
        return self._ask_engine("score", body)
