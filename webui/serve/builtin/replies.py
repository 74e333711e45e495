"""Generated steps in the two shapes of OpenAI's API."""

from typing import Any

from webui.serve.builtin.model import Step
from webui.serve.builtin.text import ThinkingSplitter


class ChatShape:
    prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, tokenizer: Any, prompt: list[int], logprobs: bool) -> None:
        self._tokenizer, self._logprobs = tokenizer, logprobs
        self._splitter = ThinkingSplitter(tokenizer.decode(prompt[-6:]).rstrip().endswith("<think>"))
        self._first = True

    def _token(self, token: int, logprob: float) -> dict[str, Any]:
        text = self._tokenizer.decode([token])
        return {
            "token": text,
            "logprob": max(logprob, -9999.0),
            "bytes": None if "\ufffd" in text else [*text.encode()],
        }

    def choice(self, steps: list[Step], streaming: bool) -> dict[str, Any]:
        reason = steps[-1].finish_reason
        reasoning, answer = self._splitter.add("".join(step.text for step in steps), last=reason is not None)
        message = ({"role": "assistant"} if self._first else {}) | {"content": answer}
        self._first = False
        logprobs = None
        if self._logprobs:
            content = [
                self._token(step.token, step.logprob) | {"top_logprobs": [self._token(*each) for each in step.top]}
                for step in steps
            ]
            logprobs = {"content": content, "refusal": None}
        return {
            "index": 0,
            "delta" if streaming else "message": message | ({"reasoning_content": reasoning} if reasoning else {}),
            "logprobs": logprobs,
            "finish_reason": reason,
        }


class CompletionShape:
    prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, tokenizer: Any, logprobs: bool) -> None:
        self._tokenizer, self._logprobs = tokenizer, logprobs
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
        return {"index": 0, "text": text, "logprobs": logprobs, "finish_reason": steps[-1].finish_reason}
