"""The built-in engine's answers. The model runs in a thread of its own."""

import asyncio
import traceback
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

from jinja2 import TemplateError

from webui.core.i18n import Translator
from webui.core.log import log
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import Inputs
from webui.serve.engines.builtin.generation import GeneratedToken, Generation
from webui.serve.engines.builtin.model import ServedModel
from webui.serve.engines.builtin.replies import ChatFormatter, CompletionFormatter
from webui.serve.launch import Launch
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import (
    ChatRequest,
    GenerationRequest,
    Json,
    Prompt,
    ScoreRequest,
    UnsupportedFields,
    prompt_param,
)
from webui.serve.server import Server, listener, too_long, usage
from webui.system.crashes import explain

_UNSUPPORTED: UnsupportedFields = {
    "best_of": (1,),
    "echo": (False,),
    "suffix": ("",),
    "functions": ([],),
    # The rest are other engines' own fields, which a client that moves between engines may send.
    "structured_outputs": (),
    "guided_json": (),
    "grammar": (),
    "json_schema": (),
    "stop_token_ids": (),
    "ignore_eos": (False,),
    "min_tokens": (0,),
    "continue_final_message": (False,),
}


@dataclass(frozen=True)
class _ModelInput:
    ids: list[int]
    images: Inputs | None = None


@dataclass
class _Choice:
    """One of the `n` replies to a request."""

    generation: Generation
    formatter: ChatFormatter | CompletionFormatter
    steps: list[GeneratedToken] = field(default_factory=list)


class BuiltinServer(Server):
    def __init__(self, model: ServedModel) -> None:
        super().__init__(
            names=model.names,
            title="The built-in engine",
            facts=model.facts,
            unsupported=_UNSUPPORTED,
            image_hosts=model.image_hosts,
        )
        self._model = model

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        model_input = await self._render(prompt)
        return model_input.ids

    async def encode(self, text: str) -> list[int]:
        return self._model.chat.encode(text)

    async def decode(self, ids: list[int]) -> str:
        return self._model.tokenizer.decode(ids)

    async def score(self, request: ScoreRequest) -> list[list[float]]:
        images = None
        if request.prompt:
            model_input = await self._render(request.prompt)
            images = model_input.images
        try:
            return await asyncio.wrap_future(self._model.score(request, images))
        except Exception as crash:
            raise _server_error(crash) from crash

    async def generate(self, request: GenerationRequest) -> AsyncGenerator[Json]:
        model_input = await self._tokenize(request)
        self._check_tokens(model_input.ids, request)

        completion_tokens = 0
        indices = range(request.choice_count)
        at_once = self._model.max_choices
        for first in indices[::at_once]:
            group = indices[first : first + at_once]
            choices = await asyncio.to_thread(self._prepare_choices, request, model_input, group)
            async with aclosing(self._run(choices)) as steps:
                async for choice, step in steps:
                    choice.steps.append(step)
                    completion_tokens += 1
                    if request.stream:
                        yield choice.formatter.format([step])
            if not request.stream:
                for choice in choices:
                    yield await asyncio.to_thread(choice.formatter.format, choice.steps)
        yield usage(len(model_input.ids), completion_tokens)

    async def _render(self, prompt: Prompt) -> _ModelInput:
        """Applies the model's chat template."""
        body = prompt.normalized()
        switches = prompt.chat_template_kwargs or {}
        render = partial(self._model.chat.prompt, body["messages"], body.get("tools"), **switches)
        try:
            ids, images = await asyncio.to_thread(render)
        except BadRow as bad:
            message = f"The model's processor refused these messages: {bad.params.get('cause')}"
            raise ApiError(400, message, param="messages") from bad
        except (TemplateError, TypeError, ValueError) as cause:
            message = f"The model's chat template refused these messages: {cause}"
            raise ApiError(400, message, param="messages") from cause
        return _ModelInput(ids, images)

    async def _tokenize(self, request: GenerationRequest) -> _ModelInput:
        if isinstance(request, ChatRequest):
            return await self._render(request)
        if request.text:
            encoded = await asyncio.to_thread(self._model.tokenizer, request.text, verbose=False)
            return _ModelInput(encoded["input_ids"])
        return _ModelInput(cast(list[int], request.prompt))

    def _check_tokens(self, prompt_ids: list[int], request: GenerationRequest) -> None:
        param = prompt_param(request)
        if not prompt_ids:
            raise ApiError(400, "The prompt is empty.", param=param)
        if len(prompt_ids) >= self.context:
            raise too_long(len(prompt_ids), self.context, param)
        biased_ids = list(request.logit_bias or ())
        highest_id = max(prompt_ids + biased_ids)
        vocabulary_size = self._model.vocabulary_size
        if highest_id >= vocabulary_size:
            raise ApiError(400, f"Token {highest_id} is beyond this model's {vocabulary_size} tokens.", param=param)

    def _prepare_choices(self, request: GenerationRequest, model_input: _ModelInput, indices: range) -> list[_Choice]:
        choices = []
        for index in indices:
            formatter = self._formatter(request, model_input.ids, index)
            generation = self._model.generation(model_input.ids, request, index, model_input.images)
            choices.append(_Choice(generation, formatter))
        return choices

    def _formatter(
        self, request: GenerationRequest, prompt_ids: list[int], index: int
    ) -> ChatFormatter | CompletionFormatter:
        if isinstance(request, ChatRequest):
            begins_thinking = self._model.may_think(request) and self._model.chat.opens_thinking(prompt_ids)
            return ChatFormatter(self._model.chat, begins_thinking, request, index, self._call_format(request))
        return CompletionFormatter(self._model.tokenizer, request, index)

    def _call_format(self, request: ChatRequest) -> Json | None:
        if not request.may_call:
            return None
        if self._model.call_format is None:
            message = "The built-in engine can't read this model's tool calls. Use tool_choice \"required\", or vLLM."
            raise ApiError(400, message, "unsupported_parameter", "tools")
        return self._model.call_format

    async def _run(self, choices: list[_Choice]) -> AsyncGenerator[tuple[_Choice, GeneratedToken]]:
        """Yields the steps of all choices as they come. Closing this generator stops the model within a token."""
        loop = asyncio.get_running_loop()
        queue = asyncio.Queue[tuple[_Choice, GeneratedToken | Exception]]()

        def emit_from_model_thread(choice: _Choice, step: GeneratedToken | Exception) -> None:
            loop.call_soon_threadsafe(queue.put_nowait, (choice, step))

        for choice in choices:
            choice.generation.emit = partial(emit_from_model_thread, choice)
            self._model.start(choice.generation)

        unfinished = len(choices)
        token_count = 0
        ending = "the client hung up"
        try:
            while unfinished:
                choice, step = await queue.get()
                if isinstance(step, Exception):
                    ending = "error"
                    raise _server_error(step)
                token_count += 1
                if step.finish_reason:
                    unfinished -= 1
                    if not unfinished:
                        ending = step.finish_reason
                yield choice, step
        finally:
            for choice in choices:
                choice.generation.cancel()
            prompt_length = len(choices[0].generation.prompt)
            log("request", prompt=prompt_length, reply=token_count, ending=ending)


def _server_error(crash: Exception) -> ApiError:
    if isinstance(crash, ApiError):
        return crash
    traceback.print_exception(crash)
    problem = explain(crash)
    return ApiError(500, problem.message(Translator("en")), problem.code)


def serve(launch: Launch, folder: Path) -> None:
    server = BuiltinServer(ServedModel(launch))
    listener(server, folder).run()
