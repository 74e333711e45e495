"""The routes of `serve/server.py`, answered by asking another program."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import anyio
import httpx

from webui.serve.external.conform import Conformer
from webui.serve.external.upstream import Upstream, refusal
from webui.serve.protocol.calls import CallReader, ForcedCallReader
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.facts import EngineFacts
from webui.serve.protocol.requests import (
    GREEDY_TEMPERATURE,
    ChatRequest,
    GenerationRequest,
    Json,
    Prompt,
    ScoreRequest,
    prompt_param,
)
from webui.serve.protocol.sse import EventSplitter
from webui.serve.server import Server, too_long, usage

_MENTIONS_CONTEXT = re.compile(r"context (length|size)|max_model_len", re.IGNORECASE)
_HEALTH_SECONDS = 10


class Front(Server):
    def __init__(self, upstream: Upstream, facts: EngineFacts) -> None:
        launch = upstream.launch
        # These programs would hold the reasoning to the form too, unless they know its marks.
        reply_forms = {} if launch.thinks else launch.reply_forms
        super().__init__(
            names=list(launch.served),
            title=upstream.title,
            facts=facts.model_copy(
                update={"thinks": launch.thinks, "systems": launch.systems, "reply_forms": reply_forms}
            ),
            unsupported=upstream.unsupported,
            image_hosts=launch.image_hosts,
            system_in_template=launch.system_in_template,
        )
        self._upstream = upstream

    async def check_program(self) -> None:
        try:
            await self._upstream.http.get("/health", timeout=_HEALTH_SECONDS)
        except httpx.HTTPError as cause:
            raise ApiError(503, f"{self.title} stopped answering.", "unavailable") from cause

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        return await self._upstream.prompt_ids(prompt.normalized(include={"tools", "chat_template_kwargs"}))

    async def encode(self, text: str) -> list[int]:
        return await self._upstream.encode(text)

    async def decode(self, ids: list[int]) -> str:
        return await self._upstream.decode(ids)

    async def score(self, request: ScoreRequest) -> list[list[float]]:
        prefixes = [request.prompt_ids + request.reply_ids[:length] for length in range(len(request.reply_ids))]
        return await self._upstream.score(request.model, prefixes, request.candidates)

    async def generate(self, request: GenerationRequest) -> AsyncGenerator[Json]:
        body, conformer = self._prepare(request)
        if request.stream:
            body["stream_options"] = {"include_usage": True}

        usages = []
        choices_at_once = self._choices_at_once(request)
        for first_index in range(0, request.choice_count, choices_at_once):
            part = body | {"n": min(choices_at_once, request.choice_count - first_index)}
            if request.seed is not None:
                part["seed"] = request.seed + first_index
            async with aclosing(self._send(request, self._upstream.translate(part))) as replies:
                async for reply in replies:
                    if reply.get("usage"):
                        usages.append(reply["usage"])
                    for choice in reply.get("choices") or ():
                        yield conformer.conform(choice, first_index, streaming=bool(request.stream))

        completion_tokens = sum(counts["completion_tokens"] for counts in usages)
        yield usage(usages[0]["prompt_tokens"], completion_tokens)

    def _prepare(self, request: GenerationRequest) -> tuple[Json, Conformer]:
        """Returns the body to send, and what brings the replies to it into OpenAI's shape."""
        if not isinstance(request, ChatRequest):
            body = request.model_dump(exclude_none=True)
            body["max_tokens"] = request.token_limit
            return body, Conformer()

        body = request.normalized()
        if request.labels_to_follow:
            body |= self._upstream.one_of(request.labels_to_follow)
        schema = request.schema_to_follow()
        if request.forced_functions and schema:
            body["tool_choice"] = "none"
            call_schema = {"name": "call", "schema": schema.definition}
            body["response_format"] = {"type": "json_schema", "json_schema": call_schema}
            return body, Conformer(request.top_logprob_count, ForcedCallReader)

        call_format = self._upstream.unparsed_call_format() if request.may_call else None
        if call_format:
            body["tool_choice"] = "none"
            body["skip_special_tokens"] = False  # they mark the calls
            return body, Conformer(request.top_logprob_count, partial(CallReader, call_format, request.tools or []))
        return body, Conformer(request.top_logprob_count)

    def _choices_at_once(self, request: GenerationRequest) -> int:
        temperature = request.temperature
        if temperature is None:
            temperature = self._upstream.launch.sampling["temperature"]
        if temperature < GREEDY_TEMPERATURE:
            return 1  # vLLM refuses to make several choices that would be alike
        return self._upstream.launch.max_choices

    async def _send(self, request: GenerationRequest, body: Json) -> AsyncGenerator[Json]:
        """Yields the program's reply: the whole of it, or each chunk of its stream."""
        http = self._upstream.http
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        response = None
        try:
            response = await http.send(http.build_request("POST", path, json=body), stream=True)
            if response.status_code != 200:
                await response.aread()
                raise await self._reworded(refusal(response.status_code, response.text), request)
            if not request.stream:
                await response.aread()
                yield response.json()
                return

            splitter = EventSplitter()
            async for received in response.aiter_bytes():
                for chunk in splitter.chunks(received):
                    if "error" in chunk:
                        raise await self._reworded(refusal(500, json.dumps(chunk)), request)
                    yield chunk
        except httpx.HTTPError as cause:
            raise ApiError(503, f"{self.title} stopped answering.", "unavailable") from cause
        finally:
            if response:  # closing the connection is what stops its generation
                with anyio.CancelScope(shield=True):
                    await response.aclose()

    async def _reworded(self, failure: ApiError, request: GenerationRequest) -> ApiError:
        """Makes every engine say in the same words, and with both numbers, that a prompt is too long."""
        if not _MENTIONS_CONTEXT.search(str(failure)):
            return failure
        prompt_tokens = await self._count_prompt_tokens(request)
        if prompt_tokens >= self.context:
            return too_long(prompt_tokens, self.context, prompt_param(request))
        if failure.status == 400:
            return ApiError(400, str(failure), "context_length_exceeded", prompt_param(request))
        return failure

    async def _count_prompt_tokens(self, request: GenerationRequest) -> int:
        if isinstance(request, ChatRequest):
            return len(await self.prompt_ids(request))
        if request.text:
            return len(await self.encode(request.text))
        return len(request.prompt)
