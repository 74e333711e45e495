"""Generated steps in the two shapes of OpenAI's API."""

from typing import Any

from webui.data.thinking import ThinkingSplitter
from webui.data.tokens import ChatFormat
from webui.serve.calls import CallReader, ForcedCall, Said
from webui.serve.engines.builtin.generation import Step
from webui.serve.requests import ChatRequest, CompletionRequest


class ChatShape:
    """Its steps' text has the control tokens in it, since they mark the reasoning and the calls."""

    def __init__(
        self, chat: ChatFormat, prompt: list[int], asked: ChatRequest, index: int, call_format: dict[str, Any] | None
    ) -> None:
        self._chat, self._logprobs, self._index = chat, asked.logprobs, index
        is_free = asked.schema_to_follow() is None  # a schema leaves no room for thinking
        self._splitter = ThinkingSplitter(chat.marks, is_free and chat.opens_thinking(prompt))
        self._reader: CallReader | ForcedCall | None = None
        if asked.forced:
            self._reader = ForcedCall()
        elif call_format:
            self._reader = CallReader(call_format, asked.tools or [])
        self._first, self._calls = True, 0
        self._most_calls = 1 if (asked.model_extra or {}).get("parallel_tool_calls") is False else None

    def _token(self, token: int, logprob: float) -> dict[str, Any]:
        text = self._chat.tokenizer.decode([token])
        return {
            "token": text,
            "logprob": max(logprob, -9999.0),
            "bytes": None if "\ufffd" in text else [*text.encode()],
        }

    def _read(self, text: str, last: bool) -> Said:
        reasoning, answer = self._splitter.add(text, last)
        said = self._reader.add(answer, last) if self._reader else Said(answer)
        plain = self._chat.without_control_tokens
        return Said(plain(said.answer), plain(reasoning + said.reasoning), said.calls)

    def choice(self, steps: list[Step], streaming: bool) -> dict[str, Any]:
        reason = steps[-1].finish_reason
        said = self._read("".join(step.text for step in steps), last=reason is not None)
        reasoning, answer, calls = said.reasoning, said.answer, said.calls
        message: dict[str, Any] = ({"role": "assistant"} if self._first else {}) | {"content": answer}
        if calls := calls[: self._most_calls and self._most_calls - self._calls]:
            numbered = [each | {"index": number} for number, each in enumerate(calls, self._calls)]
            message |= {"content": answer.strip() or None, "tool_calls": numbered if streaming else calls}
        message |= {} if streaming else {"refusal": None}
        self._first, self._calls = False, self._calls + len(calls)
        logprobs = None
        if self._logprobs:
            content = [
                self._token(step.token, step.logprob) | {"top_logprobs": [self._token(*each) for each in step.top]}
                for step in steps
            ]
            logprobs = {"content": content, "refusal": None}
        return {
            "index": self._index,
            "delta" if streaming else "message": message | ({"reasoning_content": reasoning} if reasoning else {}),
            "logprobs": logprobs,
            "finish_reason": "tool_calls" if reason == "stop" and self._calls else reason,
        }


class CompletionShape:
    def __init__(self, tokenizer: Any, asked: CompletionRequest, index: int) -> None:
        self._tokenizer, self._logprobs, self._index = tokenizer, asked.logprobs is not None, index
        self._offset = 0

    def choice(self, steps: list[Step], streaming: bool) -> dict[str, Any]:
        logprobs = None
        if self._logprobs:
            tokens = [self._tokenizer.decode([step.token]) for step in steps]
            offsets = []
            for token in tokens:
                offsets.append(self._offset)
                self._offset += len(token)
            logprobs = {
                "tokens": tokens,
                "token_logprobs": [step.logprob for step in steps],
                "top_logprobs": [
                    {self._tokenizer.decode([id_]): max(value, -9999.0) for id_, value in reversed(step.top)}
                    for step in steps
                ],
                "text_offset": offsets,
            }
        text = "".join(step.text for step in steps)
        return {"index": self._index, "text": text, "logprobs": logprobs, "finish_reason": steps[-1].finish_reason}
