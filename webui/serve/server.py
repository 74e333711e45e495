"""The routes that every engine answers on its private socket: OpenAI's, and the few that the check needs."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from webui.data.layouts import text_of
from webui.serve.errors import ApiError
from webui.serve.facts import EngineFacts
from webui.serve.http import api_app, event, model_list, model_not_found, read_body, while_connected
from webui.serve.pictures import settle_images
from webui.serve.requests import ChatRequest, CompletionRequest, Prompt, ScoreRequest

SOCKET = "engine.sock"
Json = dict[str, Any]
PromptT = TypeVar("PromptT", bound=Prompt)
_MOST_CHARACTERS_PER_TOKEN = 64  # a longer text can't fit the context, so it is refused before it is tokenised
# No engine here does these.
_NEVER = {"audio": (), "modalities": (["text"],), "web_search_options": (), "function_call": ("auto", "none")}


def too_long(tokens: int | str, context: int, param: str) -> ApiError:
    message = f"The prompt has {tokens} tokens, and this model's context is {context}."
    return ApiError(400, message, "context_length_exceeded", param)


class Server(ABC):
    def __init__(
        self,
        names: list[str],
        title: str,
        facts: EngineFacts,
        unsupported: dict[str, tuple[Any, ...]],
        image_hosts: list[str],
    ) -> None:
        self.names, self.title, self.context = names, title, facts.context
        self._facts, self._unsupported = facts, _NEVER | unsupported
        self._image_hosts = [each.lower() for each in image_hosts]
        self._in_flight, self._last_used = 0, time.monotonic()

    @abstractmethod
    async def prompt_ids(self, prompt: Prompt) -> list[int]: ...

    @abstractmethod
    async def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    async def decode(self, ids: list[int]) -> str: ...

    @abstractmethod
    async def score(self, asked: ScoreRequest) -> list[list[float]]: ...

    @abstractmethod
    def generate(self, asked: ChatRequest | CompletionRequest) -> AsyncGenerator[Json]:
        """Choices, whole or in pieces as was asked, and last `{"usage": ...}`. Closing it stops the model."""

    def describe(self) -> EngineFacts:
        idle_seconds = 0 if self._in_flight else time.monotonic() - self._last_used
        return self._facts.model_copy(update={"idle_seconds": idle_seconds})

    async def with_images(self, prompt: PromptT) -> PromptT:
        await settle_images(prompt, self._facts.takes_images, self._image_hosts)
        return prompt

    def _admit(self, asked: ChatRequest | CompletionRequest) -> None:
        """What can't be done is refused, never ignored."""
        if asked.model not in self.names:
            raise model_not_found(asked.model, self.names)
        for name, value in (asked.model_extra or {}).items():
            if name in self._unsupported and value is not None and value not in self._unsupported[name]:
                raise ApiError(400, f"{self.title} does not support {name}.", "unsupported_parameter", name)
        if isinstance(asked, ChatRequest):
            characters, param = sum(len(text_of(vars(each))) for each in asked.messages), "messages"
            if asked.tools and asked.tool_choice != "none" and not self._facts.takes_tools:
                raise ApiError(
                    400, "This model's chat template has no place for tools.", "unsupported_parameter", "tools"
                )
        else:
            characters, param = len(asked.text or asked.prompt), "prompt"
            if not characters or asked.prompt == [""]:
                raise ApiError(400, "The prompt is empty.", param=param)
        if characters > _MOST_CHARACTERS_PER_TOKEN * self.context:
            raise too_long(f"over {characters // _MOST_CHARACTERS_PER_TOKEN}", self.context, param)

    async def _counted(self, asked: ChatRequest | CompletionRequest) -> AsyncGenerator[Json]:
        self._in_flight += 1
        try:
            async with aclosing(self.generate(asked)) as pieces:
                async for piece in pieces:
                    yield piece
        finally:
            self._in_flight -= 1
            self._last_used = time.monotonic()

    async def answer(self, request: Request, asked: ChatRequest | CompletionRequest) -> Response:
        self._admit(asked)
        is_chat, pieces = isinstance(asked, ChatRequest), self._counted(asked)
        kind = "chat.completion" + ".chunk" * bool(asked.stream) if is_chat else "text_completion"
        id_ = f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid.uuid4().hex}"
        head = {"id": id_, "object": kind, "created": int(time.time()), "model": asked.model}

        async def whole() -> Response:
            *choices, last = [each async for each in pieces]
            return JSONResponse(head | {"choices": choices} | last)

        async def chunks(piece: Json) -> AsyncIterator[str]:
            async with aclosing(pieces):
                try:
                    while "usage" not in piece:
                        yield event(head | {"choices": [piece]})
                        piece = await anext(pieces)
                except ApiError as failure:
                    yield event(failure.body)
                    return
            if asked.stream_options and asked.stream_options.include_usage:
                yield event(head | {"choices": []} | piece)
            yield "data: [DONE]\n\n"

        if not asked.stream:
            return await while_connected(request, whole())
        # The first piece comes before the status line, so that a model that can't answer says so there.
        return StreamingResponse(chunks(await while_connected(request, anext(pieces))), media_type="text/event-stream")


def engine_app(server: Server) -> FastAPI:
    app, started = api_app(), int(time.time())
    app.get("/v1/models")(lambda: model_list(dict.fromkeys(server.names, started)))
    app.get("/describe")(server.describe)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await server.answer(request, await server.with_images(ChatRequest.read(await read_body(request))))

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        return await server.answer(request, CompletionRequest.read(await read_body(request)))

    @app.post("/tokenize")
    async def tokenize(request: Request) -> list[int]:
        return await server.prompt_ids(await server.with_images(Prompt.read(await read_body(request))))

    @app.post("/encode")
    async def encode(request: Request) -> list[int]:
        return await server.encode((await request.json())["text"])

    @app.post("/detokenize")
    async def detokenize(request: Request) -> str:
        return await server.decode((await request.json())["ids"])

    @app.post("/score")
    async def score(request: Request) -> list[list[float]]:
        if (asked := ScoreRequest.read(await read_body(request))).prompt:
            await server.with_images(asked.prompt)
        return await server.score(asked)

    return app


def listener(server: Server, folder: Path) -> uvicorn.Server:
    settings = uvicorn.Config(
        engine_app(server), uds=str(folder / SOCKET), log_level="warning", timeout_graceful_shutdown=2
    )
    return uvicorn.Server(settings)
