"""The requests that the built-in engine takes. What it can't do is refused, never ignored."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from webui.serve.http import ApiError


class Body(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    # Fields that change the answer and are not implemented, with the values that ask for nothing.
    unsupported: ClassVar[dict[str, tuple[Any, ...]]] = {}

    @classmethod
    def read(cls, raw: bytes) -> Self:
        try:
            body = cls.model_validate_json(raw)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise ApiError(400, f"{place or 'body'}: {first['msg']}", param=place or None) from None
        for name, value in (body.model_extra or {}).items():
            if name in cls.unsupported and value is not None and value not in cls.unsupported[name]:
                raise ApiError(400, f"The built-in engine does not support {name}.", "unsupported_parameter", name)
        return body


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Sampling(Body):
    """None takes the model's own default."""

    unsupported: ClassVar = {
        "n": (1,),
        "best_of": (1,),
        "echo": (False,),
        "suffix": ("",),
        "functions": ([],),
        "tool_choice": ("auto", "none"),
        "response_format": ({"type": "text"},),
    }

    model: str
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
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
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or []))


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str = ""

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return "" if content is None else content
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("the built-in engine takes text only")
        return "\n".join(part["text"] for part in content)


class Prompt(Body):
    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[dict[str, Any]] | None = None

    def plain_messages(self) -> list[dict[str, Any]]:
        turns = [each.model_dump(exclude_none=True) for each in self.messages]
        return [turn | {"role": "system"} if turn["role"] == "developer" else turn for turn in turns]


class ChatRequest(Sampling, Prompt):
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)


class CompletionRequest(Sampling):
    prompt: str | Annotated[list[str], Field(min_length=1, max_length=1)] | list[Annotated[int, Field(ge=0)]]
    logprobs: int | None = Field(None, ge=0, le=20)


class ScoreRequest(Body):
    prompt_ids: list[int]
    reply_ids: list[int]
    candidates: list[list[int]]
