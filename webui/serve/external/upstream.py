"""What the front needs to know of an engine's program: how to talk to it, and how to read why it ended."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import httpx

from webui.core.problems import Problem, problem
from webui.serve.client import TIMEOUT
from webui.serve.launch import Launch
from webui.serve.protocol.errors import ApiError, read_error
from webui.serve.protocol.facts import EngineFacts
from webui.serve.protocol.requests import Json, UnsupportedFields

SOCKET = "upstream.sock"  # in the engine's working folder, which is private


def refusal(status: int, body: str) -> ApiError:
    """Returns the program's error in OpenAI's shape."""
    message, param = read_error(body)
    return ApiError(status, message[:1000], param=param)


class Upstream(ABC):
    title: str
    unsupported: ClassVar[UnsupportedFields]
    # Patterns in its output, and the key of the problem that each means. Named groups fill the problem's blanks.
    failure_patterns: ClassVar[dict[str, str]]

    def __init__(self, launch: Launch, socket: str) -> None:
        self.launch = launch
        transport = httpx.AsyncHTTPTransport(uds=socket, limits=httpx.Limits(max_keepalive_connections=0))
        self.http = httpx.AsyncClient(base_url="http://engine", transport=transport, timeout=TIMEOUT, trust_env=False)

    async def ask(self, path: str, body: Json | None = None) -> Any:
        response = await self.http.request("POST" if body else "GET", path, json=body)
        if response.status_code != 200:
            raise refusal(response.status_code, response.text)
        return response.json()

    @classmethod
    def explain(cls, output: str) -> Problem | None:
        """Returns why the program ended, if the end of its output tells."""
        for pattern, key in cls.failure_patterns.items():
            if match := re.search(pattern, output):
                params: Any = {name: text.strip()[:300] for name, text in match.groupdict().items()}
                return problem(key, **params)
        return None

    def unparsed_call_format(self) -> Json | None:
        """Returns the format of the model's tool calls if the engine can't parse it, so that the front must."""
        return None

    @abstractmethod
    async def describe(self) -> EngineFacts: ...

    @abstractmethod
    def translate(self, body: Json) -> Json:
        """Returns an OpenAI request as this engine wants it."""

    @abstractmethod
    def one_of(self, labels: list[str]) -> Json:
        """Returns the fields of a request that hold its reply to these labels."""

    @abstractmethod
    async def prompt_ids(self, prompt: Json) -> list[int]:
        """Returns the token ids of the prompt made from `messages`, `tools` and `chat_template_kwargs`."""

    @abstractmethod
    async def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    async def decode(self, ids: list[int]) -> str: ...

    @abstractmethod
    async def score(self, model: str, prefixes: list[list[int]], candidates: list[list[int]]) -> list[list[float]]:
        """Returns the log-probability of each candidate token after each prefix."""
