"""The requests that every engine takes. Fields that are not named here pass on, unless the engine refuses them."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from webui.data.conversation import text_of
from webui.data.reply_form import MAX_LABEL_CHARACTERS, MAX_LABELS, ReplyForm
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.limits import MAX_CHOICES

Json = dict[str, Any]
# The fields that an engine would ignore. Each has the values that ask for nothing, and so need not be refused.
UnsupportedFields = dict[str, tuple[Any, ...]]
# The variables of a chat template that a request may set.
Switches = dict[Literal["enable_thinking", "thinking", "reasoning_effort", "default_system"], bool | str]

NO_DEFAULT_SYSTEM: Switches = {"default_system": False}
GREEDY_TEMPERATURE = 1e-4  # any below this means greedy decoding
MIN_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks
# The spacing of a reply that follows a schema is that of Python's json.dumps, which wrote the JSON in most training
# rows. Free white space would let a model that is at a loss write nothing else for ever.
JSON_SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_SYSTEM_ROLES = ("system", "developer")
_DEFAULT_COMPLETION_TOKENS = 16  # OpenAI's, for /v1/completions


@dataclass(frozen=True)
class ReplySchema:
    """The JSON schema that a reply must follow."""

    definition: Json
    param: str  # the request's parameter that asked for it


class Body(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False, serialize_by_alias=True)

    @classmethod
    def read(cls, raw: bytes) -> Self:
        try:
            return cls.model_validate_json(raw)
        except ValidationError as invalid:
            first_error = invalid.errors()[0]
            place = ".".join(map(str, first_error["loc"]))
            raise ApiError(400, f"{place or 'body'}: {first_error['msg']}", param=place or None) from None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class JsonSchema(Body):
    name: str = "reply"
    definition: Json = Field(alias="schema")


class ResponseFormat(Body):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    @model_validator(mode="after")
    def _has_schema(self) -> Self:
        if self.type == "json_schema" and self.json_schema is None:
            raise ValueError("json_schema is missing")
        return self


class Sampling(Body):
    """What chats and completions have in common. A setting that is None takes the model's own default."""

    model: str
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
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
    def choice_count(self) -> int:
        return self.n or 1

    @property
    def stop_strings(self) -> list[str]:
        given = [self.stop] if isinstance(self.stop, str) else self.stop
        return [stop for stop in given or () if stop]

    @property
    def labels_to_follow(self) -> list[str]:
        return []

    def schema_to_follow(self) -> ReplySchema | None:
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        definition = wanted.json_schema.definition if wanted.json_schema else {"type": "object"}
        return ReplySchema(definition, param="response_format")


def _content_part(part: Any) -> Json:
    match part:
        case {"text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
    raise ValueError("a part must be text or an image_url")


class Function(Body):
    name: str
    parameters: Json | None = None
    strict: bool | None = None

    @classmethod
    def of_tool(cls, tool: Json) -> Self:
        """Reads a tool in OpenAI's form, or a bare function."""
        return cls.model_validate(tool.get("function", tool))

    def arguments_schema(self) -> Json:
        return {"type": "object"} | (self.parameters or {"additionalProperties": False})

    def call_schema(self) -> Json:
        """Returns the JSON schema of a call to this function."""
        return {
            "type": "object",
            "properties": {"name": {"const": self.name}, "arguments": self.arguments_schema()},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }


class Tool(Body):
    type: Literal["function"] = "function"
    function: Function


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Json] = ""  # a list only if it has images
    tool_calls: list[Tool] | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if content is None:
            return ""
        if not isinstance(content, list):
            return content
        parts = [_content_part(part) for part in content]
        if any("image_url" in part for part in parts):
            return parts
        return "\n".join(part["text"] for part in parts)

    @property
    def images(self) -> list[dict[str, str]]:
        if isinstance(self.content, str):
            return []
        return [part["image_url"] for part in self.content if "image_url" in part]

    def normalized(self) -> Json:
        """Returns the message as every engine takes it. Each tool call has an id, and text for its arguments."""
        message = self.model_dump(exclude_none=True)
        if message["role"] == "developer":
            message["role"] = "system"
        message.pop("weight", None)
        for number, call in enumerate(message.get("tool_calls", ())):
            call.setdefault("id", f"call{number:05}")
            arguments = call["function"].get("arguments") or {}
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments, ensure_ascii=False)
            call["function"]["arguments"] = arguments
        return message


def _as_in_training(tool: Json) -> Json:
    """Returns a definition as training writes it: wrapped, with its name and a description first."""
    function = tool.get("function", tool)
    first = {"name": function["name"], "description": function.get("description") or ""}
    return {"type": "function", "function": first | {key: value for key, value in function.items() if key not in first}}


class Prompt(Body):
    messages: list[ChatMessage] = Field(min_length=1, fail_fast=True)
    tools: list[Json] | None = None  # kept as sent, because templates write their keys out in this order
    chat_template_kwargs: Switches | None = None

    @field_validator("tools")
    @classmethod
    def _are_functions(cls, tools: list[Json] | None) -> list[Json] | None:
        for tool in tools or ():
            Function.of_tool(tool)
        return tools or None

    @property
    def system(self) -> str | None:
        """The request's own system prompt. Many programs send an empty one for none."""
        first = self.messages[0]
        text = text_of({"content": first.content})
        return text if first.role in _SYSTEM_ROLES and text.strip() else None

    @property
    def declines_default_system(self) -> bool:
        return (self.chat_template_kwargs or {}).get("default_system") is False

    @property
    def takes_default_system(self) -> bool:
        return self.system is None and not self.declines_default_system

    def with_system(self, system: str | None) -> Self:
        """Returns the request with this system prompt, or with none, in place of its own."""
        first, *later = self.messages
        turns = later if first.role in _SYSTEM_ROLES and later else self.messages
        opening = [ChatMessage(role="system", content=system)] if system else []
        return self.model_copy(update={"messages": opening + turns})

    def without_default_system(self) -> Self:
        switches = (self.chat_template_kwargs or {}) | NO_DEFAULT_SYSTEM
        return self.model_copy(update={"chat_template_kwargs": switches})

    def normalized(self, include: set[str] | None = None) -> Json:
        """Returns the request as every engine takes it. `include` limits the fields beside the messages."""
        body = self.model_dump(exclude_none=True, include=include)
        body["messages"] = [message.normalized() for message in self.messages]
        if body.get("tools"):
            body["tools"] = [_as_in_training(tool) for tool in body["tools"]]
        return body


def form_fields(form: ReplyForm) -> Json:
    """Returns the fields by which a chat request asks one of Tuneproof's engines for this form."""
    if form.labels:
        return {"reply_labels": form.labels}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": form.json_schema}}}


_Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_CHARACTERS)]


class ChatRequest(Sampling, Prompt):
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    # The names of further strict tools. /v1/responses puts them here, where no template writes them into the prompt.
    strict_tools: list[str] = Field([], exclude=True)
    # The reply must be one of these, unless the request has tools or a response format.
    reply_labels: list[_Label] = Field([], exclude=True, max_length=MAX_LABELS, fail_fast=True)
    decline_unsure: bool = Field(True, exclude=True)  # for the gateway

    @property
    def _leaves_form_open(self) -> bool:
        return self.response_format is None and not self.tools

    @property
    def labels_to_follow(self) -> list[str]:
        return self.reply_labels if self._leaves_form_open else []

    def held_to(self, form: ReplyForm | None) -> Self:
        """Returns the request with the model's own reply form, unless it asks for another or for the bare model."""
        if form is None or not self._leaves_form_open or self.reply_labels or self.declines_default_system:
            return self
        fields = form_fields(form)
        if "response_format" in fields:
            fields["response_format"] = ResponseFormat.model_validate(fields["response_format"])
        return self.model_copy(update=fields)

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def top_logprob_count(self) -> int:
        return self.top_logprobs or 0

    @property
    def wants_logprobs(self) -> bool:
        return bool(self.logprobs)

    @property
    def forced_functions(self) -> list[Function]:
        """The functions of which one must be called."""
        offered = [Function.of_tool(tool) for tool in self.tools or ()]
        if isinstance(self.tool_choice, Tool):
            return [function for function in offered if function.name == self.tool_choice.function.name]
        return offered if self.tool_choice == "required" else []

    @property
    def strict_functions(self) -> dict[str, Function]:
        """The functions whose arguments must follow their schemas, by name."""
        offered = (Function.of_tool(tool) for tool in self.tools or ())
        return {
            function.name: function for function in offered if function.strict or function.name in self.strict_tools
        }

    @property
    def offers_tools(self) -> bool:
        return bool(self.tools) and self.tool_choice != "none"

    @property
    def may_call(self) -> bool:
        """Whether it is left to the model to call a tool, in its own format."""
        return self.offers_tools and self.schema_to_follow() is None

    @model_validator(mode="after")
    def _can_be_forced(self) -> Self:
        must_call = self.tool_choice not in (None, "auto", "none")
        if must_call and not self.forced_functions:
            raise ApiError(400, "tool_choice asks for a function that is not among the tools.", param="tool_choice")
        return self

    def schema_to_follow(self) -> ReplySchema | None:
        functions = self.forced_functions
        if not functions:
            return super().schema_to_follow()
        definitions = {}  # references to them are resolved from the schema's root, so they move there
        for function in functions:
            parameters = function.parameters or {}
            definitions.update(parameters.get("$defs", {}).items())
        calls = [function.call_schema() for function in functions]
        return ReplySchema({"anyOf": calls, "$defs": definitions}, param="tools")


_OneText = Annotated[list[str], Field(min_length=1, max_length=1, fail_fast=True)]
_TokenIds = Annotated[list[Annotated[int, Field(ge=0)]], Field(fail_fast=True)]


class CompletionRequest(Sampling):
    prompt: str | _OneText | _TokenIds
    logprobs: int | None = Field(None, ge=0, le=20)

    @property
    def token_limit(self) -> int:
        return self.max_tokens or _DEFAULT_COMPLETION_TOKENS

    @property
    def top_logprob_count(self) -> int:
        return self.logprobs or 0

    @property
    def wants_logprobs(self) -> bool:
        return self.logprobs is not None

    @property
    def text(self) -> str | None:
        """The prompt's text, or None if it was given as token ids."""
        match self.prompt:
            case str(text) | [str(text)]:
                return text
        return None


GenerationRequest = ChatRequest | CompletionRequest


def prompt_param(request: GenerationRequest) -> str:
    """Returns the name of the parameter that holds the prompt, for an error to point at."""
    return "messages" if isinstance(request, ChatRequest) else "prompt"


class TokenizeRequest(Prompt):
    model: str


class ScoreRequest(Body):
    model: str
    prompt_ids: list[int]
    reply_ids: list[int]
    candidates: list[list[int]]
    prompt: Prompt | None = None  # the messages behind `prompt_ids`, if they have images
