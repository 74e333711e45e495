"""Generated steps in the two shapes of OpenAI's API."""

from typing import Any

from webui.serve.builtin.generation import Step
from webui.serve.builtin.text import ThinkingSplitter
from webui.serve.builtin.tools import CallReader
from webui.serve.calls import ForcedCall
from webui.serve.requests import ChatRequest, CompletionRequest


class ChatShape:
    def __init__(self, tokenizer: Any, prompt: list[int], asked: ChatRequest, index: int) -> None:
        self._tokenizer, self._logprobs, self._index = tokenizer, asked.logprobs, index
        is_free = asked.schema_to_follow() is None  # a schema leaves no room for thinking
        self._splitter = ThinkingSplitter(is_free and tokenizer.decode(prompt[-6:]).rstrip().endswith("<think>"))
        self._reader: CallReader | ForcedCall | None = ForcedCall() if asked.forced else None
        if asked.tools and asked.tool_choice != "none" and is_free:
            self._reader = CallReader(tokenizer, prompt, asked.tools)
        self.reads_special_tokens = isinstance(self._reader, CallReader)
        self._first, self._calls = True, 0
        self._most_calls = 1 if (asked.model_extra or {}).get("parallel_tool_calls") is False else None

    def _token(self, token: int, logprob: float) -> dict[str, Any]:
        text = self._tokenizer.decode([token])
        return {
            "token": text,
            "logprob": max(logprob, -9999.0),
            "bytes": None if "\ufffd" in text else [*text.encode()],
        }

    def choice(self, steps: list[Step], streaming: bool) -> dict[str, Any]:
        reason = steps[-1].finish_reason
        text, last = "".join(step.text for step in steps), reason is not None
        reasoning, answer, calls = (
            self._reader.add(text, last) if self._reader else (*self._splitter.add(text, last), [])
        )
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
