"""From a request for a response to one for a chat completion. What has no counterpart there is refused by name."""

from typing import Any, Literal

from pydantic import Field

from webui.data.conversation import text_of
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Body, Json

# These change nothing in a reply.
_HINTS = {
    *("user", "safety_identifier", "service_tier", "stream_options", "client_metadata"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
}
# Any other field that is not declared below is refused, unless it has the value that asks for nothing.
_ASKS_FOR_NOTHING = {"store": False, "background": False, "truncation": "disabled", "top_logprobs": 0}
_NEEDS_STORAGE = ("store", "previous_response_id", "conversation")
_INSTRUCTING_ROLES = ("system", "developer")
_WITHOUT_EFFECT_HERE = "reasoning.encrypted_content"  # to include: the reasoning comes back as plain text


def _unsupported(what: str, param: str) -> ApiError:
    message = f"Tuneproof does not support {what[:100]}."
    if what in _NEEDS_STORAGE:
        message += " It stores no responses, so send the whole conversation as the input."
    return ApiError(400, message, "unsupported_parameter", param)


class Reasoning(Body):
    effort: str | None = None


class TextOptions(Body):
    format: Json | None = None


class ResponseRequest(Body):
    model: str
    input: str | list[Json] = []
    instructions: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    temperature: float | None = None
    top_p: float | None = None
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    text: TextOptions | None = None
    reasoning: Reasoning | None = None
    include: list[str] | None = None
    metadata: dict[str, str] | None = None
    stream: bool | None = None

    def as_chat(self) -> Json:
        self._refuse_unsupported()
        chat = {
            "model": self.model,
            "messages": self._messages(),
            "max_tokens": self.max_output_tokens,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "tools": [_chat_tool(tool, f"tools[{place}]") for place, tool in enumerate(self.tools or ())] or None,
            "strict_tools": [tool["name"] for tool in self.tools or () if tool.get("strict")] or None,
            "tool_choice": self._tool_choice(),
            "response_format": _response_format(self.text.format) if self.text and self.text.format else None,
            "reasoning_effort": self.reasoning.effort if self.reasoning else None,
        }
        if self.stream:
            chat |= {"stream": True, "stream_options": {"include_usage": True}}
        return {name: value for name, value in chat.items() if value is not None}

    def _refuse_unsupported(self) -> None:
        for name, value in (self.model_extra or {}).items():
            if name not in _HINTS and value not in (None, _ASKS_FOR_NOTHING.get(name)):
                raise _unsupported(name, name)
        for name, part in (("text", self.text), ("reasoning", self.reasoning)):
            for key, value in (part.model_extra or {}).items() if part else ():
                if value not in (None, "auto"):
                    raise _unsupported(f"{name}.{key}", f"{name}.{key}")
        for wanted in self.include or ():
            if wanted != _WITHOUT_EFFECT_HERE:
                raise _unsupported(f"including {wanted}", "include")

    def _messages(self) -> list[Json]:
        """Many templates take one system prompt, and only at the start. So all instructions are joined there."""
        messages: list[Json] = [{"role": "system", "content": self.instructions}] if self.instructions else []
        items = [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        for place, item in enumerate(items):
            _add_item(messages, item, f"input[{place}]")
        if not messages:
            raise ApiError(400, "The input is empty.", param="input")
        turns = [message for message in messages if message["role"] not in _INSTRUCTING_ROLES]
        instructions = [text_of(message) for message in messages if message["role"] in _INSTRUCTING_ROLES]
        return [{"role": "system", "content": "\n\n".join(instructions)}, *turns] if instructions else turns

    def _tool_choice(self) -> str | Json | None:
        match self.tool_choice:
            case {"type": "function", "name": str(name)}:
                return {"type": "function", "function": {"name": name}}
            case dict(other):
                raise _unsupported(f"a tool_choice of the type {other.get('type')}", "tool_choice")
        return self.tool_choice


def _add_item(messages: list[Json], item: Json, param: str) -> None:
    """A chat has one message for what are several items here: a turn's reasoning, its text and its calls."""
    match {"type": "message"} | item:
        case {"type": "message", "role": "assistant", "content": content}:
            turn = _open_turn(messages, before=("content", "tool_calls"))
            turn["content"] = _chat_content(content, param)
        case {"type": "message", "role": "user" | "system" | "developer" as role, "content": content}:
            messages.append({"role": role, "content": _chat_content(content, param)})
        case {"type": "reasoning"}:
            if parts := item.get("content"):
                turn = _open_turn(messages, before=("reasoning_content", "content", "tool_calls"))
                turn["reasoning_content"] = _chat_content(parts, param)
        case {"type": "function_call", "call_id": str(call_id), "name": str(name), "arguments": str(arguments)}:
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            _open_turn(messages, before=()).setdefault("tool_calls", []).append(call)
        case {"type": "function_call_output", "call_id": str(call_id), "output": output}:
            messages.append({"role": "tool", "tool_call_id": call_id, "content": _chat_content(output, param)})
        case {"type": "message" | "function_call" | "function_call_output" as kind}:
            raise ApiError(400, f"{param} lacks a field of a {kind}, or has one of the wrong type.", param=param)
        case {"type": kind}:
            raise _unsupported(f"an input item of the type {kind}", param)


def _open_turn(messages: list[Json], before: tuple[str, ...]) -> Json:
    """Returns the assistant's turn that is under way, or a new one if that already has any of these parts."""
    if not messages or messages[-1]["role"] != "assistant" or any(part in messages[-1] for part in before):
        messages.append({"role": "assistant"})
    return messages[-1]


def _chat_content(content: Any, param: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise ApiError(400, f"The content of {param} must be a text or a list of parts.", param=param)
    parts = [_chat_part(part, param) for part in content]
    if any("image_url" in part for part in parts):
        return parts
    return "\n".join(part["text"] for part in parts)


def _chat_part(part: Any, param: str) -> Json:
    match part:
        case {"type": "input_text" | "output_text" | "reasoning_text", "text": str(text)} | {"refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "input_image"}:
            raise _unsupported("an input_image without an image_url", param)
        case {"type": kind}:
            raise _unsupported(f"a part of the type {kind}", param)
    raise ApiError(400, f"Each part of {param} needs a type.", param=param)


def _chat_tool(tool: Json, param: str) -> Json:
    if tool.get("type") != "function":
        raise _unsupported(f"a tool of the type {tool.get('type')}", param)
    if not isinstance(tool.get("name"), str):
        raise ApiError(400, f"{param} needs a name.", param=param)
    function = {key: tool[key] for key in ("name", "description", "parameters") if tool.get(key) is not None}
    return {"type": "function", "function": function}


def _response_format(text_format: Json) -> Json:
    if text_format.get("type") != "json_schema":
        return {"type": text_format.get("type")}
    schema = {key: text_format[key] for key in ("name", "schema") if key in text_format}
    return {"type": "json_schema", "json_schema": schema}
