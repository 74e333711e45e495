"""Turn generated steps into a choice of OpenAI's API, for a chat or for a completion."""

from typing import Any

from webui.data.tokenize.chat_format import ChatFormat
from webui.data.tokenize.thinking import ThinkingSplitter
from webui.serve.engines.builtin.generation import GeneratedToken
from webui.serve.engines.builtin.text import token_bytes
from webui.serve.protocol.calls import AnyCallReader, CallReader, Delta, ForcedCallReader
from webui.serve.protocol.choices import ChoiceWriter
from webui.serve.protocol.requests import ChatRequest, CompletionRequest, Json


class ChatFormatter:
    """Formats one choice of a chat. Its steps' text has the control tokens, since they mark reasoning and calls."""

    def __init__(
        self, chat: ChatFormat, begins_thinking: bool, request: ChatRequest, index: int, call_format: Json | None
    ) -> None:
        self._chat = chat
        self._writer = ChoiceWriter(index, bool(request.stream))
        self._wants_logprobs = request.wants_logprobs
        self._allows_parallel_calls = (request.model_extra or {}).get("parallel_tool_calls") is not False

        self._splitter = ThinkingSplitter(chat.marks, begins_thinking)
        self._call_reader: AnyCallReader | None = None
        if request.forced_functions:
            self._call_reader = ForcedCallReader()
        elif call_format:
            self._call_reader = CallReader(call_format, request.tools or [])

    def format(self, steps: list[GeneratedToken]) -> Json:
        """Returns the whole choice, given all of its steps, or the next chunk of a stream."""
        finish_reason = steps[-1].finish_reason
        delta = self._parse("".join(step.text for step in steps), last=finish_reason is not None)
        if not self._allows_parallel_calls:
            delta.calls = [] if self._writer.calls_sent else delta.calls[:1]
        tokens = _tokens(self._chat.tokenizer, steps) if self._wants_logprobs else None
        return self._writer.chat(delta, finish_reason, tokens)

    def _parse(self, text: str, last: bool) -> Delta:
        reasoning, answer = self._splitter.add(text, last)
        delta = self._call_reader.add(answer, last) if self._call_reader else Delta(answer)
        return Delta(
            answer=self._chat.without_control_tokens(delta.answer),
            reasoning=self._chat.without_control_tokens(reasoning + delta.reasoning),
            calls=delta.calls,
        )


class CompletionFormatter:
    def __init__(self, tokenizer: Any, request: CompletionRequest, index: int) -> None:
        self._tokenizer = tokenizer
        self._writer = ChoiceWriter(index, bool(request.stream))
        self._wants_logprobs = request.wants_logprobs

    def format(self, steps: list[GeneratedToken]) -> Json:
        tokens = _tokens(self._tokenizer, steps) if self._wants_logprobs else None
        return self._writer.completion("".join(step.text for step in steps), steps[-1].finish_reason, tokens)


def _tokens(tokenizer: Any, steps: list[GeneratedToken]) -> list[Json]:
    def described(token: int, logprob: float) -> Json:
        return {"token": tokenizer.decode([token]), "logprob": logprob, "bytes": list(token_bytes(tokenizer, token))}

    return [
        described(step.token, step.logprob) | {"top_logprobs": [described(*top) for top in step.top_logprobs]}
        for step in steps
    ]
