"""The built-in engine's routes, answered by another engine."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Any

import anyio
import httpx

from webui.serve.calls import CallReader, ForcedCall
from webui.serve.client import sse_data
from webui.serve.errors import ApiError
from webui.serve.external import conform
from webui.serve.external.upstream import Upstream, refusal
from webui.serve.facts import EngineFacts
from webui.serve.requests import ChatRequest, CompletionRequest, Prompt, ScoreRequest
from webui.serve.server import Json, Server, too_long

_CONTEXT = re.compile(r"context (length|size)|max_model_len", re.I)


class Front(Server):
    def __init__(self, upstream: Upstream, facts: EngineFacts) -> None:
        super().__init__(
            list(upstream.launch.served),
            upstream.title,
            facts.model_copy(update={"thinks": upstream.launch.thinks}),
            upstream.unsupported,
            upstream.launch.image_hosts,
        )
        self._upstream = upstream

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        return await self._upstream.prompt_ids(prompt.plain(include={"tools", "chat_template_kwargs"}))

    async def encode(self, text: str) -> list[int]:
        return await self._upstream.encode(text)

    async def decode(self, ids: list[int]) -> str:
        return await self._upstream.decode(ids)

    async def score(self, asked: ScoreRequest) -> list[list[float]]:
        prefixes = [asked.prompt_ids + asked.reply_ids[:at] for at in range(len(asked.reply_ids))]
        return await self._upstream.score(asked.model, prefixes, asked.candidates)

    def _chat_request(self, asked: ChatRequest) -> tuple[Json, conform.Conformer]:
        body = asked.plain()
        if asked.forced and (schema := asked.schema_to_follow()):
            wanted = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema[0]}}
            body |= {"tool_choice": "none", "response_format": wanted}
            return body, conform.Conformer(asked.rivals, ForcedCall)
        if asked.may_call and (call_format := self._upstream.unread_calls()):
            reader = partial(CallReader, call_format, asked.tools or [])
            return body | {"tool_choice": "none", "skip_special_tokens": False}, conform.Conformer(asked.rivals, reader)
        return body, conform.Conformer(asked.rivals)

    async def generate(self, asked: ChatRequest | CompletionRequest) -> AsyncGenerator[Json]:
        if isinstance(asked, ChatRequest):
            body, conformer = self._chat_request(asked)
        else:
            body, conformer = asked.model_dump(exclude_none=True) | {"max_tokens": asked.limit}, conform.Conformer()
        body |= {"stream_options": {"include_usage": True}} if asked.stream else {}
        is_greedy = (
            self._upstream.launch.sampling["temperature"] if asked.temperature is None else asked.temperature
        ) < 1e-4
        usages, most = [], 1 if is_greedy else self._upstream.most_choices  # vLLM refuses several alike
        for first in range(0, asked.choices, most):
            part = (
                body
                | {"n": min(most, asked.choices - first)}
                | ({} if asked.seed is None else {"seed": asked.seed + first})
            )
            async with aclosing(self._ask(asked, self._upstream.translate(part))) as replies:
                async for reply in replies:
                    usages += [reply["usage"]] if reply.get("usage") else []
                    for choice in reply.get("choices") or ():
                        yield conformer.choice(choice, first, bool(asked.stream))
        yield {"usage": conform.usage(usages)}

    async def _ask(self, asked: ChatRequest | CompletionRequest, body: Json) -> AsyncGenerator[Any]:
        http, path = self._upstream.http, "/v1/chat/completions" if "messages" in body else "/v1/completions"
        response = None
        try:
            response = await http.send(http.build_request("POST", path, json=body), stream=True)
            if response.status_code != 200 or not asked.stream:
                await response.aread()
                if response.status_code != 200:
                    raise await self._worded(refusal(response), asked, body)
                yield response.json()
                return
            pending = b""
            async for received in response.aiter_bytes():
                events, pending = sse_data(pending + received)
                for chunk in (json.loads(each) for each in events if each != b"[DONE]"):
                    if "error" in chunk:
                        raise await self._worded(refusal(httpx.Response(500, json=chunk)), asked, body)
                    yield chunk
        except httpx.HTTPError as cause:
            raise ApiError(503, f"{self.title} stopped answering.", "unavailable") from cause
        finally:
            if response:  # closing the connection is what stops its generation
                with anyio.CancelScope(shield=True):
                    await response.aclose()

    async def _worded(self, failure: ApiError, asked: ChatRequest | CompletionRequest, body: Json) -> ApiError:
        """Every engine says in the same words, and with both numbers, that a prompt is too long."""
        if not _CONTEXT.search(str(failure)):
            return failure
        if isinstance(asked, ChatRequest):
            tokens, param = len(await self.prompt_ids(asked)), "messages"
        else:
            tokens, param = len(await self.encode(asked.text) if asked.text else asked.prompt), "prompt"
        if tokens >= self.context:
            return too_long(tokens, self.context, param)
        return ApiError(400, str(failure), "context_length_exceeded", param) if failure.status == 400 else failure
