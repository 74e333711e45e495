"""The one way to talk to a model: the OpenAI API, on an engine's socket or at a URL."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import httpx

from webui.core.problems import error
from webui.serve.facts import EngineFacts

JOB_HEADER = "x-tuneproof-job"
TIMEOUT = httpx.Timeout(1800, connect=10)  # a large model on a CPU, behind other requests, is slow to begin


def _text(message: dict[str, Any]) -> str:
    """A tool call is shown as its name and arguments, which come in pieces in a stream."""
    calls = [each.get("function") or {} for each in message.get("tool_calls") or ()]
    return (message.get("content") or "") + "".join(
        (f"{each['name']} " if each.get("name") else "") + (each.get("arguments") or "") for each in calls
    )


def reasoning_of(message: dict[str, Any]) -> str:
    """Servers disagree on its name."""
    return message.get("reasoning_content") or message.get("reasoning") or ""


@dataclass(frozen=True)
class Piece:
    text: str
    reasoning: str
    finish_reason: str | None  # of the last piece


def sse_data(received: bytes) -> tuple[list[bytes], bytes]:
    """The data of each whole event, and the rest. Splitting text into lines would also split at U+2028 in a reply."""
    *lines, pending = received.split(b"\n")
    return [line[5:].strip() for line in lines if line.startswith(b"data:")], pending


def _refusal(status: int, body: str) -> Exception:
    try:
        cause = json.loads(body)["error"]["message"]
    except (ValueError, KeyError, TypeError):
        cause = body.strip()
    return error("api_error.status", status=status, cause=str(cause)[:300], detail=body[:4000])


class Client:
    def __init__(
        self, *, model: str | None, socket: str | None = None, url: str = "http://engine/v1", key: str | None = None
    ) -> None:
        self.model, self._url = model, url
        local = socket is not None or urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        transport = httpx.HTTPTransport(uds=socket) if socket else None
        # A proxy set for reaching the hub must not swallow local requests.
        self._http = httpx.Client(base_url=url, transport=transport, timeout=TIMEOUT, trust_env=not local)
        self._http.headers.update({"authorization": f"Bearer {key}"} if key else {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @contextmanager
    def _request(self, path: str, body: dict[str, Any] | None = None) -> Iterator[httpx.Response]:
        """Whatever goes wrong with the request, or with the shape of its answer, becomes a problem."""
        sent = body and {key: value for key, value in body.items() if value is not None}
        try:
            with self._http.stream("POST" if body else "GET", path, json=sent) as response:
                if response.status_code != 200:
                    raise _refusal(response.status_code, response.read().decode("utf-8", "replace"))
                yield response
        except httpx.HTTPError as cause:
            raise error("api_error.unreachable", url=self._url, cause=str(cause) or type(cause).__name__) from cause
        except (ValueError, LookupError, TypeError, AttributeError) as cause:
            raise error("api_error.shape", path=path, cause=repr(cause)[:200]) from cause

    def models(self) -> list[str]:
        with self._request("models") as response:
            return [each["id"] for each in json.loads(response.read())["data"]]

    def with_some_model(self) -> Self:
        """The server's first, unless one was named."""
        self.model = self.model or next(iter(self.models()), None)
        if self.model is None:
            raise error("api_error.no_models", url=self._url)
        return self

    def complete(self, **body: Any) -> dict[str, Any]:
        """A whole chat completion, whose first choice is sure to have a message with text for content."""
        with self._request("chat/completions", {"model": self.model, **body}) as response:
            answer = json.loads(response.read())
            message = answer["choices"][0]["message"]
            message["content"] = _text(message)
            return answer

    def stream(self, **body: Any) -> Generator[tuple[str, str | None]]:
        """The answer's text in pieces, the last with a finish_reason."""
        with closing(self.pieces(**body)) as pieces:
            for piece in pieces:
                yield piece.text, piece.finish_reason

    def pieces(self, **body: Any) -> Generator[Piece]:
        """The reply as it is streamed. Closing the iterator stops the generation."""
        with self._request("chat/completions", {"model": self.model, "stream": True, **body}) as response:
            pending = b""
            for received in response.iter_bytes():
                events, pending = sse_data(pending + received)
                for data in events:
                    if data == b"[DONE]":
                        return
                    if "error" in (chunk := json.loads(data)):
                        raise _refusal(500, data.decode())
                    for choice in chunk["choices"]:
                        yield Piece(_text(choice["delta"]), reasoning_of(choice["delta"]), choice.get("finish_reason"))

    def confirm(self, job: str) -> None:
        """Raises unless a chat sent here is answered by this job."""
        body = {"model": self.model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        with self._request("chat/completions", body) as response:
            if response.headers.get(JOB_HEADER) != job:
                raise error("port_in_use.impostor", url=self._url)

    # What only Tuneproof's own engines answer. The gateway does not forward these.

    def _ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        with self._request(f"http://engine/{path}", body) as response:
            return json.loads(response.read())

    def describe(self) -> EngineFacts:
        return EngineFacts.model_validate(self._ask("describe"))

    def tokenize(self, messages: list[dict[str, Any]], tools: list[Any] | None) -> list[int]:
        return self._ask("tokenize", {"messages": messages, "tools": tools})

    def encode(self, text: str) -> list[int]:
        return self._ask("encode", {"text": text})

    def detokenize(self, ids: list[int]) -> str:
        return self._ask("detokenize", {"ids": ids})

    def score(
        self,
        prompt_ids: list[int],
        reply_ids: list[int],
        candidates: list[list[int]],
        prompt: dict[str, Any] | None = None,
    ) -> list[list[float]]:
        """The log-probability of each candidate token, at each position of the reply. `prompt` brings its images."""
        return self._ask(
            "score",
            {
                "model": self.model,
                "prompt_ids": prompt_ids,
                "reply_ids": reply_ids,
                "candidates": candidates,
                "prompt": prompt,
            },
        )
