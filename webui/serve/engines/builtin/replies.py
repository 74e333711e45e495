"""Turn generated steps into a choice of OpenAI's API, for a chat or for a completion."""

from typing import Any

from webui.data.tokenize.chat_format import ChatFormat
from webui.data.tokenize.thinking import ThinkingSplitter
from webui.serve.engines.builtin.generation import GeneratedToken
from webui.serve.engines.builtin.text import token_bytes
from webui.serve.protocol.calls import AnyCallReader, CallReader, Delta, ForcedCallReader, with_indices
from webui.serve.protocol.requests import MIN_LOGPROB, ChatRequest, CompletionRequest, Json


class ChatFormatter:
    """Formats one choice of a chat. Its steps' text has the control tokens, since they mark reasoning and calls."""

    def __init__(
        self, chat: ChatFormat, begins_thinking: bool, request: ChatRequest, index: int, call_format: Json | None
    ) -> None:
        self._chat = chat
        self._index = index
        self._wants_logprobs = request.wants_logprobs
        self._allows_parallel_calls = (request.model_extra or {}).get("parallel_tool_calls") is not False

        self._splitter = ThinkingSplitter(chat.marks, begins_thinking)
        self._call_reader: AnyCallReader | None = None
        if request.forced_functions:
            self._call_reader = ForcedCallReader()
        elif call_format:
            self._call_reader = CallReader(call_format, request.tools or [])

        self._has_sent_role = False
        self._calls_sent = 0

    def format(self, steps: list[GeneratedToken], streaming: bool) -> Json:
        """Returns the whole choice, given all of its steps, or the next chunk of a stream."""
        finish_reason = steps[-1].finish_reason
        delta = self._parse("".join(step.text for step in steps), last=finish_reason is not None)
        message = self._message(delta, streaming)
        if finish_reason == "stop" and self._calls_sent:
            finish_reason = "tool_calls"
        return {
            "index": self._index,
            "delta" if streaming else "message": message,
            "logprobs": self._logprobs(steps) if self._wants_logprobs else None,
            "finish_reason": finish_reason,
        }

    def _parse(self, text: str, last: bool) -> Delta:
        reasoning, answer = self._splitter.add(text, last)
        delta = self._call_reader.add(answer, last) if self._call_reader else Delta(answer)
        return Delta(
            answer=self._chat.without_control_tokens(delta.answer),
            reasoning=self._chat.without_control_tokens(reasoning + delta.reasoning),
            calls=delta.calls,
        )

    def _message(self, delta: Delta, streaming: bool) -> Json:
        message: Json = {}
        if not self._has_sent_role:
            message["role"] = "assistant"
            self._has_sent_role = True

        calls = delta.calls
        if not self._allows_parallel_calls:
            calls = [] if self._calls_sent else calls[:1]
        if calls:
            message["content"] = delta.answer.strip() or None
            message["tool_calls"] = with_indices(calls, self._calls_sent) if streaming else calls
            self._calls_sent += len(calls)
        else:
            message["content"] = delta.answer

        if not streaming:
            message["refusal"] = None
        if delta.reasoning:
            message["reasoning_content"] = delta.reasoning
        return message

    def _logprobs(self, steps: list[GeneratedToken]) -> Json:
        content = []
        for step in steps:
            entry = self._token_entry(step.token, step.logprob)
            entry["top_logprobs"] = [self._token_entry(token, logprob) for token, logprob in step.top_logprobs]
            content.append(entry)
        return {"content": content, "refusal": None}

    def _token_entry(self, token: int, logprob: float) -> Json:
        return {
            "token": self._chat.tokenizer.decode([token]),
            "logprob": max(logprob, MIN_LOGPROB),
            "bytes": list(token_bytes(self._chat.tokenizer, token)),
        }


class CompletionFormatter:
    def __init__(self, tokenizer: Any, request: CompletionRequest, index: int) -> None:
        self._tokenizer = tokenizer
        self._index = index
        self._wants_logprobs = request.wants_logprobs
        self._text_offset = 0

    def format(self, steps: list[GeneratedToken], streaming: bool) -> Json:
        """Returns the whole choice or the next chunk of a stream, which have the same shape."""
        return {
            "index": self._index,
            "text": "".join(step.text for step in steps),
            "logprobs": self._logprobs(steps) if self._wants_logprobs else None,
            "finish_reason": steps[-1].finish_reason,
        }

    def _logprobs(self, steps: list[GeneratedToken]) -> Json:
        tokens = [self._tokenizer.decode([step.token]) for step in steps]
        offsets = []
        for token in tokens:
            offsets.append(self._text_offset)
            self._text_offset += len(token)
        return {
            "tokens": tokens,
            "token_logprobs": [step.logprob for step in steps],
            "top_logprobs": [self._top_logprobs(step) for step in steps],
            "text_offset": offsets,
        }

    def _top_logprobs(self, step: GeneratedToken) -> dict[str, float]:
        likeliest_last = reversed(step.top_logprobs)  # so that it wins among tokens that have the same text
        return {self._tokenizer.decode([token]): max(logprob, MIN_LOGPROB) for token, logprob in likeliest_last}
