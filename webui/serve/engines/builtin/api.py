"""The built-in engine's answers. The model runs in a thread of its own."""

import asyncio
import time
import traceback
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from webui.core.i18n import Words
from webui.data.records import BadRow
from webui.data.tokens import Inputs
from webui.serve.engines.builtin.generation import Generation, Step
from webui.serve.engines.builtin.model import ServedModel
from webui.serve.engines.builtin.replies import ChatShape, CompletionShape
from webui.serve.errors import ApiError
from webui.serve.launch import Launch
from webui.serve.requests import ChatRequest, CompletionRequest, Prompt, ScoreRequest
from webui.serve.server import Json, Server, listener, too_long
from webui.system.crashes import explain

_UNSUPPORTED: dict[str, tuple[Any, ...]] = {"best_of": (1,), "echo": (False,), "suffix": ("",), "functions": ([],)}
# Other engines' own fields, which a client that moves between engines may send.
_UNSUPPORTED |= dict.fromkeys(("structured_outputs", "guided_json", "grammar", "json_schema", "stop_token_ids"), ())
_UNSUPPORTED |= {"ignore_eos": (False,), "min_tokens": (0,), "continue_final_message": (False,)}


def _server_error(crash: Exception) -> ApiError:
    if isinstance(crash, ApiError):
        return crash
    traceback.print_exception(crash)
    found = explain(crash)
    return ApiError(500, found.message(Words("en")), found.code)


class Builtin(Server):
    def __init__(self, model: ServedModel) -> None:
        super().__init__(model.names, "The built-in engine", model.facts, _UNSUPPORTED, model.image_hosts)
        self._model = model

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        return (await self._rendered(prompt))[0]

    async def _rendered(self, prompt: Prompt) -> tuple[list[int], Inputs | None]:
        chat, body, switches = self._model.chat, prompt.plain(), prompt.chat_template_kwargs or {}
        try:
            return await asyncio.to_thread(lambda: chat.prompt(body["messages"], body.get("tools"), **switches))
        except BadRow as bad:
            raise ApiError(
                400, f"The model's processor refused these messages: {bad.params.get('cause')}", param="messages"
            ) from bad
        except (TemplateError, TypeError, ValueError) as cause:
            raise ApiError(
                400, f"The model's chat template refused these messages: {cause}", param="messages"
            ) from cause

    async def encode(self, text: str) -> list[int]:
        return self._model.chat.encode(text)

    async def decode(self, ids: list[int]) -> str:
        return self._model.tokenizer.decode(ids)

    async def score(self, asked: ScoreRequest) -> list[list[float]]:
        images = (await self._rendered(asked.prompt))[1] if asked.prompt else None
        try:
            return await asyncio.wrap_future(self._model.score(asked, images))
        except Exception as crash:
            raise _server_error(crash) from crash

    async def _prompt(self, asked: ChatRequest | CompletionRequest) -> tuple[list[int], Inputs | None]:
        prompt: Any
        images = None
        if isinstance(asked, ChatRequest):
            (prompt, images), param = await self._rendered(asked), "messages"
        elif asked.text:
            prompt = (await asyncio.to_thread(self._model.tokenizer, asked.text, verbose=False))["input_ids"]
            param = "prompt"
        else:
            prompt, param = asked.prompt, "prompt"
        if not prompt:
            raise ApiError(400, "The prompt is empty.", param=param)
        if len(prompt) >= self.context:
            raise too_long(len(prompt), self.context, param)
        if (highest := max([*prompt, *(asked.logit_bias or ())])) >= self._model.vocabulary:
            raise ApiError(400, f"Token {highest} is beyond this model's {self._model.vocabulary} tokens.", param=param)
        return prompt, images

    def _call_format(self, asked: ChatRequest) -> Json | None:
        if not asked.may_call:
            return None
        if self._model.call_format is None:
            message = "The built-in engine can't read this model's tool calls. Use tool_choice \"required\", or vLLM."
            raise ApiError(400, message, "unsupported_parameter", "tools")
        return self._model.call_format

    async def generate(self, asked: ChatRequest | CompletionRequest) -> AsyncGenerator[Json]:
        model, (prompt, images) = self._model, await self._prompt(asked)

        def prepare(index: int) -> tuple[Generation, ChatShape | CompletionShape]:
            if isinstance(asked, CompletionRequest):
                return model.generation(prompt, asked, index), CompletionShape(model.tokenizer, asked, index)
            shape = ChatShape(model.chat, prompt, asked, index, self._call_format(asked))
            return model.generation(prompt, asked, index, images), shape

        made = await asyncio.to_thread(lambda: [prepare(index) for index in range(asked.choices)])
        done: list[list[Step]] = [[] for _ in made]
        async with aclosing(self._steps([generation for generation, _ in made])) as steps:
            async for index, step in steps:
                done[index].append(step)
                if asked.stream:
                    yield made[index][1].choice([step], streaming=True)
        for (_, shape), own in zip(made, done, strict=True):
            if not asked.stream:
                yield shape.choice(own, streaming=False)
        count = sum(map(len, done))
        yield {"usage": {"prompt_tokens": len(prompt), "completion_tokens": count, "total_tokens": len(prompt) + count}}

    async def _steps(self, generations: list[Generation]) -> AsyncGenerator[tuple[int, Step]]:
        """Closing this generator stops the model within a token."""
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[tuple[int, Step | Exception]]()
        for index, generation in enumerate(generations):
            generation.emit = lambda item, index=index: loop.call_soon_threadsafe(queue.put_nowait, (index, item))  # type: ignore[misc]
            self._model.start(generation)
        count, left, ending = 0, len(generations), "the client hung up"
        try:
            while left:
                index, step = await queue.get()
                if isinstance(step, Exception):
                    ending = "error"
                    raise _server_error(step)
                count, left = count + 1, left - bool(step.finish_reason)
                ending = ending if left else step.finish_reason or ending
                yield index, step
        finally:
            for generation in generations:
                generation.cancel()
            print(
                time.strftime("%H:%M:%S"), f"{len(generations[0].prompt)} tokens in, {count} out: {ending}", flush=True
            )


def serve(launch: Launch, folder: Path) -> None:
    listener(Builtin(ServedModel(launch)), folder).run()
