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

from webui.data.conversation import text_of
from webui.serve.http import api_app, model_entry, model_list, model_not_found, read_body, sse_event, while_connected
from webui.serve.launch import ENGINE_SOCKET
from webui.serve.protocol import forcing
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.facts import EngineFacts
from webui.serve.protocol.pictures import inline_images
from webui.serve.protocol.requests import (
    ChatMessage,
    ChatRequest,
    CompletionRequest,
    GenerationRequest,
    Json,
    Prompt,
    ScoreRequest,
    Switches,
    TokenizeRequest,
    UnsupportedFields,
    prompt_param,
)

PromptT = TypeVar("PromptT", bound=Prompt)

_MAX_CHARACTERS_PER_TOKEN = 64  # a longer text can't fit the context, so it is refused before it is tokenized
_NO_EFFORT = "none"
_GREETING = [ChatMessage(role="user", content="Hi")]
_UNSUPPORTED_BY_ALL: UnsupportedFields = {
    "audio": (),
    "modalities": (["text"],),
    "web_search_options": (),
    "function_call": ("auto", "none"),
}


def too_long(tokens: int | str, context: int, param: str) -> ApiError:
    message = f"The prompt has {tokens} tokens, and this model's context is {context}."
    return ApiError(400, message, "context_length_exceeded", param)


def usage(prompt_tokens: int, completion_tokens: int) -> Json:
    """Returns the piece with which `Server.generate` ends."""
    counts = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
    }
    return {"usage": counts}


class Server(ABC):
    """Checks requests and frames replies in the same way for every engine. A subclass talks to the model."""

    def __init__(
        self,
        *,
        names: list[str],
        title: str,
        facts: EngineFacts,
        unsupported: UnsupportedFields,
        image_hosts: list[str],
        system_in_template: str | None = None,
    ) -> None:
        self.names = names
        self.title = title
        self.context = facts.context
        self._facts = facts
        self._unsupported = _UNSUPPORTED_BY_ALL | unsupported
        self._image_hosts = [host.lower() for host in image_hosts]
        self._system_in_template = system_in_template
        self._in_flight = 0
        self._waiting_for_model = 0
        self._pieces_sent = 0
        self._last_used = time.monotonic()

    @abstractmethod
    async def prompt_ids(self, prompt: Prompt) -> list[int]: ...

    @abstractmethod
    async def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    async def decode(self, ids: list[int]) -> str: ...

    @abstractmethod
    async def score(self, request: ScoreRequest) -> list[list[float]]: ...

    @abstractmethod
    def generate(self, request: GenerationRequest) -> AsyncGenerator[Json]:
        """Yields the choices, whole or in pieces as was asked, and then `usage(...)`. Closing it stops the model."""

    async def check_program(self) -> None:  # noqa: B027 (not every engine has one)
        """Raises if the engine's own program does not answer."""

    async def describe(self) -> EngineFacts:
        if not self._waiting_for_model:  # a busy program may have no thread to spare
            await self.check_program()
        present = {
            "idle_seconds": 0 if self._in_flight else time.monotonic() - self._last_used,
            "owes_a_reply": self._waiting_for_model > 0,
            "pieces_sent": self._pieces_sent,
        }
        return self._facts.model_copy(update=present)

    async def prepared(self, prompt: PromptT, model: str) -> PromptT:
        """Returns the prompt with its images fetched, and with the model's system prompt if it has none."""
        await inline_images(prompt, self._facts.takes_images, self._image_hosts)
        if not prompt.takes_default_system:
            return prompt
        system = self._facts.systems.get(model)
        if system == self._system_in_template:  # it is left to the template, so that the check proves the files
            return prompt.with_system(None) if system else prompt
        return prompt.with_system(system) if system else prompt.without_default_system()

    async def chat(self, http_request: Request, request: ChatRequest) -> Response:
        request = request.held_to(self._facts.reply_forms.get(request.model))
        return await self.answer(http_request, await self.prepared(request, request.model))

    async def answer(self, http_request: Request, request: GenerationRequest) -> Response:
        self._refuse_unsupported(request)
        self._refuse_wrong_length(request)
        if isinstance(request, ChatRequest) and request.reasoning_effort:
            request = await self._with_effort(request, request.reasoning_effort)
        pieces = self._generate_counted(request)
        envelope = _envelope(request)
        if not request.stream:
            return await while_connected(http_request, _whole_response(envelope, pieces))

        # The first piece comes before the status line, so that a model that can't answer says so there.
        first_piece = await while_connected(http_request, anext(pieces))
        include_usage = bool(request.stream_options and request.stream_options.include_usage)
        events = _stream_events(envelope, first_piece, pieces, include_usage)
        return StreamingResponse(events, media_type="text/event-stream")

    def _refuse_unsupported(self, request: GenerationRequest) -> None:
        """Refuses what can't be done, so that it is never ignored."""
        if request.model not in self.names:
            raise model_not_found(request.model, self.names)
        for name, value in (request.model_extra or {}).items():
            if name in self._unsupported and value is not None and value not in self._unsupported[name]:
                raise ApiError(400, f"{self.title} does not support {name}.", "unsupported_parameter", name)
        if isinstance(request, ChatRequest) and request.offers_tools and not self._facts.takes_tools:
            raise ApiError(400, "This model's chat template has no place for tools.", "unsupported_parameter", "tools")

    async def _with_effort(self, request: ChatRequest, effort: str) -> ChatRequest:
        """Turns the effort into the template's own switches, and refuses one that the model can't follow."""
        with_effort, without = [
            await self.prompt_ids(Prompt(messages=_GREETING, chat_template_kwargs=_thinking_switches(tried)))
            for tried in ("high", _NO_EFFORT)
        ]
        is_as_asked = self._facts.thinks == (effort != _NO_EFFORT)
        if with_effort == without and not is_as_asked:
            habit = "always reasons" if self._facts.thinks else "does not reason"
            message = f"This model {habit}, so it does not support a reasoning_effort of {effort}."
            raise ApiError(400, message, "unsupported_parameter", "reasoning_effort")
        switches = _thinking_switches(effort) | (request.chat_template_kwargs or {})
        return request.model_copy(update={"reasoning_effort": None, "chat_template_kwargs": switches})

    def _refuse_wrong_length(self, request: GenerationRequest) -> None:
        if isinstance(request, ChatRequest):
            characters = _characters_for_template(request)
        else:
            characters = len(request.text or request.prompt)
            if not characters or request.prompt == [""]:
                raise ApiError(400, "The prompt is empty.", param="prompt")
        if characters > _MAX_CHARACTERS_PER_TOKEN * self.context:
            raise too_long(f"over {characters // _MAX_CHARACTERS_PER_TOKEN}", self.context, prompt_param(request))

    async def _generate_counted(self, request: GenerationRequest) -> AsyncGenerator[Json]:
        self._in_flight += 1
        try:
            pieces = self._generate_with_own_calls_first(request)
            if isinstance(request, ChatRequest) and request.strict_functions and not request.forced_functions:
                pieces = forcing.with_strict_calls(request, pieces, self.generate)
            async with aclosing(pieces):
                while piece := await self._next_piece(pieces):
                    self._pieces_sent += 1
                    yield piece
        finally:
            self._in_flight -= 1
            self._last_used = time.monotonic()

    async def _generate_with_own_calls_first(self, request: GenerationRequest) -> AsyncGenerator[Json]:
        if isinstance(request, ChatRequest) and (free_choice := forcing.as_free_choice(request)):
            own_pieces = await forcing.own_call(request, self.generate(free_choice))
            if own_pieces:
                for piece in own_pieces:
                    yield piece
                return
        async with aclosing(self.generate(request)) as pieces:
            async for piece in pieces:
                yield piece

    async def _next_piece(self, pieces: AsyncGenerator[Json]) -> Json | None:
        self._waiting_for_model += 1
        try:
            return await anext(pieces, None)
        finally:
            self._waiting_for_model -= 1


def _thinking_switches(effort: str) -> Switches:
    thinks = effort != _NO_EFFORT
    return {"enable_thinking": thinks, "thinking": thinks, "reasoning_effort": effort}


def _characters_for_template(request: ChatRequest) -> int:
    """Returns about how much text the template is given: the messages' own, their tool calls, and the tools."""
    characters = len(str(request.tools))
    for message in request.messages:
        characters += len(text_of({"content": message.content}))
        if message.tool_calls or message.model_extra:
            characters += len(message.model_dump_json(exclude={"content"}))
    return characters


def _envelope(request: GenerationRequest) -> Json:
    """Returns the fields that a reply, or each of its chunks, has beside its choices."""
    if isinstance(request, ChatRequest):
        id_prefix = "chatcmpl"
        object_type = "chat.completion.chunk" if request.stream else "chat.completion"
    else:
        id_prefix = "cmpl"
        object_type = "text_completion"
    return {
        "id": f"{id_prefix}-{uuid.uuid4().hex}",
        "object": object_type,
        "created": int(time.time()),
        "model": request.model,
    }


async def _whole_response(envelope: Json, pieces: AsyncGenerator[Json]) -> Response:
    *choices, usage_piece = [piece async for piece in pieces]
    return JSONResponse(envelope | {"choices": choices} | usage_piece)


async def _stream_events(
    envelope: Json, first_piece: Json, later_pieces: AsyncGenerator[Json], include_usage: bool
) -> AsyncIterator[str]:
    piece = first_piece
    async with aclosing(later_pieces):
        try:
            while "usage" not in piece:
                yield sse_event(envelope | {"choices": [piece]})
                piece = await anext(later_pieces)
        except ApiError as failure:
            yield sse_event(failure.body)
            return
    if include_usage:
        yield sse_event(envelope | {"choices": []} | piece)
    yield "data: [DONE]\n\n"


def engine_app(server: Server) -> FastAPI:
    app = api_app()
    started = int(time.time())

    @app.get("/v1/models")
    def models() -> dict[str, Any]:
        return model_list(model_entry(name, started) for name in server.names)

    @app.get("/describe")
    async def describe() -> EngineFacts:
        return await server.describe()

    @app.post("/v1/chat/completions")
    async def chat(http_request: Request) -> Response:
        return await server.chat(http_request, ChatRequest.read(await read_body(http_request)))

    @app.post("/v1/completions")
    async def complete(http_request: Request) -> Response:
        request = CompletionRequest.read(await read_body(http_request))
        return await server.answer(http_request, request)

    @app.post("/tokenize")
    async def tokenize(http_request: Request) -> list[int]:
        request = TokenizeRequest.read(await read_body(http_request))
        return await server.prompt_ids(await server.prepared(request, request.model))

    @app.post("/encode")
    async def encode(http_request: Request) -> list[int]:
        body = await http_request.json()
        return await server.encode(body["text"])

    @app.post("/detokenize")
    async def detokenize(http_request: Request) -> str:
        body = await http_request.json()
        return await server.decode(body["ids"])

    @app.post("/score")
    async def score(http_request: Request) -> list[list[float]]:
        request = ScoreRequest.read(await read_body(http_request))
        if request.prompt:
            request.prompt = await server.prepared(request.prompt, request.model)
        return await server.score(request)

    return app


def listener(server: Server, folder: Path) -> uvicorn.Server:
    """Returns the web server, not yet started, that answers for `server` on the socket in `folder`."""
    config = uvicorn.Config(
        engine_app(server), uds=str(folder / ENGINE_SOCKET), log_level="warning", timeout_graceful_shutdown=2
    )
    return uvicorn.Server(config)
