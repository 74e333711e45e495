"""The built-in engine's routes. The model runs one request at a time, in a thread of its own."""

import asyncio
import threading
import time
import traceback
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from jinja2 import TemplateError

from webui.crashes import explain
from webui.i18n import Words
from webui.serve.builtin.model import ServedModel, Step
from webui.serve.builtin.replies import ChatShape, CompletionShape
from webui.serve.builtin.requests import ChatRequest, CompletionRequest, Prompt, Sampling, ScoreRequest
from webui.serve.http import ApiError, api_app, event, model_list, model_not_found, read_body, while_connected

_COMPLETION_TOKENS = 16  # OpenAI's default for /v1/completions
_MOST_CHARACTERS_PER_TOKEN = 64  # a longer text can't fit the context, so it is refused before it is tokenised


def _server_error(crash: Exception) -> ApiError:
    traceback.print_exception(crash)
    found = explain(crash)
    return ApiError(500, found.message(Words("en")), found.code)


class _Server:
    def __init__(self, model: ServedModel, name: str) -> None:
        self.model, self.name = model, name
        self._thread = ThreadPoolExecutor(1)
        self._in_flight = 0
        self._last_used = time.monotonic()

    def describe(self) -> dict[str, Any]:
        return {
            "precisions": list(filter(None, (self.model.precision, self.model.stored_precision))),
            "stop_ids": self.model.stop_ids,
            "spare_tokens": self.model.spare_tokens,
            "idle_seconds": 0 if self._in_flight else time.monotonic() - self._last_used,
        }

    def _too_long(self, tokens: int | str, param: str) -> ApiError:
        message = f"The prompt has {tokens} tokens, and this model's context is {self.model.context}."
        return ApiError(400, message, "context_length_exceeded", param)

    def _refuse_huge(self, characters: int, param: str) -> None:
        if characters > _MOST_CHARACTERS_PER_TOKEN * self.model.context:
            raise self._too_long(f"over {characters // _MOST_CHARACTERS_PER_TOKEN}", param)

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        self._refuse_huge(sum(len(each.content) for each in prompt.messages), "messages")
        try:
            return self.model.chat.prompt_ids(prompt.plain_messages(), prompt.tools)
        except (TemplateError, TypeError, ValueError) as cause:
            raise ApiError(
                400, f"The model's chat template refused these messages: {cause}", param="messages"
            ) from cause

    async def score(self, asked: ScoreRequest) -> list[list[float]]:
        work = self._thread.submit(self.model.score, asked.prompt_ids, asked.reply_ids, asked.candidates)
        try:
            return await asyncio.wrap_future(work)
        except Exception as crash:
            raise _server_error(crash) from crash

    async def chat(self, request: Request) -> Response:
        asked = ChatRequest.read(await read_body(request))
        prompt = await asyncio.to_thread(self.prompt_ids, asked)
        shape = ChatShape(self.model.tokenizer, prompt, bool(asked.logprobs))
        limit = asked.max_completion_tokens or asked.max_tokens or self.model.context
        return await self._answer(request, asked, prompt, shape, limit, asked.top_logprobs or 0)

    async def complete(self, request: Request) -> Response:
        asked = CompletionRequest.read(await read_body(request))
        parts: list[Any] = [asked.prompt] if isinstance(asked.prompt, str) else asked.prompt
        if parts and isinstance(parts[0], str):
            self._refuse_huge(len(parts[0]), "prompt")
            parts = (await asyncio.to_thread(self.model.tokenizer, parts[0], verbose=False))["input_ids"]
        shape = CompletionShape(self.model.tokenizer, asked.logprobs is not None)
        limit = asked.max_tokens or _COMPLETION_TOKENS
        return await self._answer(request, asked, parts, shape, limit, asked.logprobs or 0)

    async def _steps(self, prompt: list[int], asked: Sampling, **settings: Any) -> AsyncGenerator[Step]:
        """Closing this generator stops the model within a token."""
        loop, cancelled = asyncio.get_running_loop(), threading.Event()
        queue: asyncio.Queue[Step | ApiError] = asyncio.Queue()

        def emit(item: Step | ApiError) -> None:
            loop.call_soon_threadsafe(queue.put_nowait, item)

        def work() -> None:
            try:
                if not cancelled.is_set():
                    self.model.generate(prompt, asked, emit=emit, cancelled=cancelled, **settings)
                emit(ApiError(500, "The model ended without finishing its reply."))  # read only if no step was last
            except Exception as crash:
                emit(_server_error(crash))

        self._in_flight += 1
        self._thread.submit(work)
        count, ending = 0, "the client hung up"
        try:
            while isinstance(step := await queue.get(), Step):
                count, ending = count + 1, step.finish_reason or ending
                yield step
                if step.finish_reason:
                    return
            ending = "error"
            raise step
        finally:
            cancelled.set()
            self._in_flight -= 1
            self._last_used = time.monotonic()
            print(time.strftime("%H:%M:%S"), f"{len(prompt)} tokens in, {count} out: {ending}", flush=True)

    async def _answer(
        self,
        request: Request,
        asked: Sampling,
        prompt: list[int],
        shape: ChatShape | CompletionShape,
        limit: int,
        top: int,
    ) -> Response:
        param = "messages" if isinstance(shape, ChatShape) else "prompt"
        if asked.model != self.name:
            raise model_not_found(asked.model, [self.name])
        if not prompt:
            raise ApiError(400, "The prompt is empty.", param=param)
        if len(prompt) >= self.model.context:
            raise self._too_long(len(prompt), param)
        if (highest := max([*prompt, *(asked.logit_bias or ())])) >= self.model.vocabulary:
            raise ApiError(400, f"Token {highest} is beyond this model's {self.model.vocabulary} tokens.", param=param)
        limit = min(limit, self.model.context - len(prompt))
        steps = self._steps(prompt, asked, max_tokens=limit, top=top, continues_text=param == "prompt")
        head = {"id": f"{shape.prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": self.name}

        def usage(count: int) -> dict[str, int]:
            return {"prompt_tokens": len(prompt), "completion_tokens": count, "total_tokens": len(prompt) + count}

        async def whole() -> Response:
            done = [step async for step in steps]
            choice = shape.choice(done, streaming=False)
            return JSONResponse(head | {"object": shape.whole_object, "choices": [choice], "usage": usage(len(done))})

        async def chunks(step: Step | None) -> AsyncIterator[str]:
            chunk, count = head | {"object": shape.chunk_object}, 0
            async with aclosing(steps):
                try:
                    while step:
                        count += 1
                        yield event(chunk | {"choices": [shape.choice([step], streaming=True)]})
                        step = await anext(steps, None)
                except ApiError as failure:
                    yield event(failure.body)
                    return
            if asked.stream_options and asked.stream_options.include_usage:
                yield event(chunk | {"choices": [], "usage": usage(count)})
            yield "data: [DONE]\n\n"

        if not asked.stream:
            return await while_connected(request, whole())
        # The first token comes before the status line, so that a model that can't answer says 500, not 200.
        return StreamingResponse(chunks(await while_connected(request, anext(steps))), media_type="text/event-stream")


def engine_app(model: ServedModel, name: str) -> FastAPI:
    app, server, started = api_app(), _Server(model, name), int(time.time())
    app.post("/v1/chat/completions")(server.chat)
    app.post("/v1/completions")(server.complete)
    app.get("/v1/models")(lambda: model_list({name: started}))
    app.get("/describe")(server.describe)

    @app.post("/tokenize")
    async def tokenize(request: Request) -> list[int]:
        return server.prompt_ids(Prompt.read(await read_body(request)))

    @app.post("/detokenize")
    async def detokenize(request: Request) -> str:
        return model.tokenizer.decode((await request.json())["ids"])

    @app.post("/score")
    async def score(request: Request) -> list[list[float]]:
        return await server.score(ScoreRequest.read(await read_body(request)))

    return app
