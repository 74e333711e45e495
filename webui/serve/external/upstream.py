"""What the front needs of an engine."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import httpx

from webui.core.problems import Problem, problem
from webui.serve.client import TIMEOUT
from webui.serve.errors import ApiError
from webui.serve.facts import EngineFacts
from webui.serve.launch import Launch

SOCKET = "upstream.sock"  # in the engine's working folder, which is private


def refusal(response: httpx.Response) -> ApiError:
    try:
        body = response.json()
        found = body.get("error", body)
        message, param = str(found["message"]), found.get("param")
    except (ValueError, LookupError, TypeError, AttributeError):
        message, param = response.text[:1000], None
    return ApiError(response.status_code, message, param=param if isinstance(param, str) else None)


class Upstream(ABC):
    title: str
    unsupported: ClassVar[
        dict[str, tuple[Any, ...]]
    ]  # fields that it would ignore, with the values that ask for nothing
    most_choices: int  # in one request
    signs: ClassVar[tuple[tuple[str, str], ...]]  # patterns in its output, and the problems that they mean

    def __init__(self, launch: Launch, socket: str) -> None:
        self.launch = launch
        transport = httpx.AsyncHTTPTransport(uds=socket, limits=httpx.Limits(max_keepalive_connections=0))
        self.http = httpx.AsyncClient(base_url="http://engine", transport=transport, timeout=TIMEOUT, trust_env=False)

    async def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        response = await self.http.request("POST" if body else "GET", path, json=body)
        if response.status_code != 200:
            raise refusal(response)
        return response.json()

    @classmethod
    def explain(cls, output: str) -> Problem | None:
        """Why it ended, if the end of its output tells."""
        for sign, key in cls.signs:
            if found := re.search(sign, output):
                params: Any = {name: text.strip()[:300] for name, text in found.groupdict().items()}
                return problem(key, **params)
        return None

    def unread_calls(self) -> dict[str, Any] | None:
        """The format of the model's tool calls, if the engine has no parser for it and the front must read them."""
        return None

    @abstractmethod
    async def describe(self) -> EngineFacts: ...

    @abstractmethod
    def translate(self, body: dict[str, Any]) -> dict[str, Any]:
        """An OpenAI request as this engine wants it."""

    @abstractmethod
    async def prompt_ids(self, prompt: dict[str, Any]) -> list[int]:
        """Of `messages`, `tools` and `chat_template_kwargs`."""

    @abstractmethod
    async def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    async def decode(self, ids: list[int]) -> str: ...

    @abstractmethod
    async def score(self, model: str, prefixes: list[list[int]], candidates: list[list[int]]) -> list[list[float]]:
        """The log-probability of each candidate token after each prefix."""
