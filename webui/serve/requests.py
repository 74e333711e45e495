"""The requests that every engine takes. Fields that are not named here pass on, unless the engine refuses them."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from webui.serve.errors import ApiError

_COMPLETION_TOKENS = 16  # OpenAI's default for /v1/completions
# Of a reply that is held to a schema: as in Python's json.dumps, which wrote the JSON in most training rows. Free white
# space would let a model that is at a loss write nothing else for ever.
JSON_SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
Schema = tuple[dict[str, Any], str]  # and the parameter that asked for it


class Body(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False, serialize_by_alias=True)

    @classmethod
    def read(cls, raw: bytes) -> Self:
        try:
            body = cls.model_validate_json(raw)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise ApiError(400, f"{place or 'body'}: {first['msg']}", param=place or None) from None
        return body


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class JsonSchema(Body):
    name: str = "reply"
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(Body):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    @model_validator(mode="after")
    def _has_schema(self) -> Self:
        if self.type == "json_schema" and self.json_schema is None:
            raise ValueError("json_schema is missing")
        return self


class Sampling(Body):
    """None takes the model's own default."""

    model: str
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    n: int | None = Field(None, ge=1, le=128)
    response_format: ResponseFormat | None = None
    min_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    repetition_penalty: float | None = Field(None, gt=0, le=10)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    logit_bias: dict[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=-100, le=100)]] | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    stop: str | Annotated[list[str], Field(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @property
    def choices(self) -> int:
        return self.n or 1

    def schema_to_follow(self) -> Schema | None:
        if (wanted := self.response_format) is None or wanted.type == "text":
            return None
        return wanted.json_schema.definition if wanted.json_schema else {"type": "object"}, "response_format"

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or []))


def _part(part: Any) -> dict[str, Any]:
    match part:
        case {"text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
    raise ValueError("a part must be text or an image_url")


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] = ""  # a list only if it has images
    tool_calls: list["Tool"] | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return "" if content is None else content
        parts = list(map(_part, content))
        return parts if any("image_url" in each for each in parts) else "\n".join(each["text"] for each in parts)

    @property
    def images(self) -> list[dict[str, str]]:
        return (
            [] if isinstance(self.content, str) else [part["image_url"] for part in self.content if "image_url" in part]
        )


class Function(Body):
    name: str
    parameters: dict[str, Any] | None = None


class Tool(Body):
    type: Literal["function"] = "function"
    function: Function


class Prompt(Body):
    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[dict[str, Any]] | None = None  # kept as sent: templates write them out in this order
    chat_template_kwargs: dict[Literal["enable_thinking", "thinking", "reasoning_effort"], bool | str] | None = None

    @field_validator("tools")
    @classmethod
    def _are_functions(cls, tools: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        for each in tools or ():
            Function.model_validate(each.get("function", each))
        return tools or None

    def plain(self, include: set[str] | None = None) -> dict[str, Any]:
        """As every engine takes it: text for content, and text for a call's arguments."""
        turns = [each.model_dump(exclude_none=True) for each in self.messages]
        for turn in turns:
            turn["role"] = "system" if turn["role"] == "developer" else turn["role"]
            turn.pop("weight", None)
            for number, call in enumerate(turn.get("tool_calls", ())):
                arguments = call["function"].get("arguments") or {}
                text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
                call |= {"id": call.get("id", f"call{number:05}"), "function": call["function"] | {"arguments": text}}
        return self.model_dump(exclude_none=True, include=include) | {"messages": turns}


class ChatRequest(Sampling, Prompt):
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None

    @property
    def limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def rivals(self) -> int:
        return self.top_logprobs or 0

    @property
    def forced(self) -> list[Function]:
        """The functions of which one must be called."""
        offered = [Function.model_validate(each.get("function", each)) for each in self.tools or ()]
        if isinstance(self.tool_choice, Tool):
            return [each for each in offered if each.name == self.tool_choice.function.name]
        return offered if self.tool_choice == "required" else []

    @property
    def may_call(self) -> bool:
        """Whether it is left to the model to call a tool, in its own format."""
        return bool(self.tools) and self.tool_choice != "none" and self.schema_to_follow() is None

    @model_validator(mode="after")
    def _can_be_forced(self) -> Self:
        if self.tool_choice not in (None, "auto", "none") and not self.forced:
            raise ApiError(400, "tool_choice asks for a function that is not among the tools.", param="tool_choice")
        return self

    def schema_to_follow(self) -> Schema | None:
        calls = []
        for each in self.forced:
            arguments = {"type": "object"} | (each.parameters or {"additionalProperties": False})
            properties = {"name": {"const": each.name}, "arguments": arguments}
            calls.append(
                {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
            )
        shared = {name: each for call in self.forced for name, each in (call.parameters or {}).get("$defs", {}).items()}
        return ({"anyOf": calls, "$defs": shared}, "tools") if calls else super().schema_to_follow()


class CompletionRequest(Sampling):
    prompt: str | Annotated[list[str], Field(min_length=1, max_length=1)] | list[Annotated[int, Field(ge=0)]]
    logprobs: int | None = Field(None, ge=0, le=20)

    @property
    def limit(self) -> int:
        return self.max_tokens or _COMPLETION_TOKENS

    @property
    def rivals(self) -> int:
        return self.logprobs or 0

    @property
    def text(self) -> str | None:
        """None for token ids."""
        first = self.prompt if isinstance(self.prompt, str) else next(iter(self.prompt), None)
        return first if isinstance(first, str) else None


class ScoreRequest(Body):
    model: str
    prompt_ids: list[int]
    reply_ids: list[int]
    candidates: list[list[int]]
    prompt: Prompt | None = None  # the messages behind `prompt_ids`, if they have images
