"""One reply of the chat API with its parts kept apart, whether it came whole or in pieces."""

from dataclasses import dataclass, field
from typing import Any

from webui.data.conversation import plain_call
from webui.serve.protocol.requests import MIN_LOGPROB

Json = dict[str, Any]


def reasoning_of(message: Json) -> str:
    """Returns a message's reasoning, under either of the names that servers give it."""
    return message.get("reasoning_content") or message.get("reasoning") or ""


@dataclass
class Answer:
    text: str = ""
    reasoning: str = ""
    calls: dict[int, Json] = field(default_factory=dict)  # by their index
    logprobs: list[Json] = field(default_factory=list)  # for each token, if they were asked for
    finish_reason: str | None = None
    refusal: str = ""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    def add(self, choice: Json) -> None:
        """Takes a whole choice, or the next piece of one."""
        message = choice["message"] if "message" in choice else choice["delta"]
        self.text += message.get("content") or ""
        self.reasoning += reasoning_of(message)
        self.refusal += message.get("refusal") or ""
        self.logprobs += (choice.get("logprobs") or {}).get("content") or []
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        for position, part in enumerate(message.get("tool_calls") or ()):
            empty = {"id": part.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
            index = part.get("index", position) if "message" not in choice else position
            function = self.calls.setdefault(index, empty)["function"]
            for key in function:
                function[key] += (part.get("function") or {}).get(key) or ""

    def count(self, completion: Json) -> None:
        """Takes the usage of a whole completion, or of its last piece."""
        usage = completion.get("usage") or {}
        self.prompt_tokens = usage.get("prompt_tokens")
        self.completion_tokens = usage.get("completion_tokens")

    def as_completion(self) -> Json:
        message = {"content": self.text, "reasoning_content": self.reasoning, "refusal": self.refusal}
        message_with_calls = message | {"tool_calls": list(self.calls.values())}
        choice = {"message": message_with_calls, "logprobs": {"content": self.logprobs}}
        usage = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens}
        return {"choices": [choice | {"finish_reason": self.finish_reason}], "usage": usage}

    @property
    def logprob(self) -> float:
        """That of the whole reply. Without log-probabilities, it is as good as impossible."""
        return sum(token["logprob"] for token in self.logprobs) if self.logprobs else MIN_LOGPROB

    @property
    def plain_calls(self) -> list[Json]:
        return [plain_call(call) for call in self.calls.values()]
