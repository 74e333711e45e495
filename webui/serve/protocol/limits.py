"""How large a request may be. The gateway refuses a larger one before any engine has spent time on it."""

from typing import Any

from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.schemas import check_schemas

MAX_BODY_BYTES = 16 * 2**20
MAX_CHOICES = 128
_MAX_ITEMS = {"messages": 4096, "tools": 512, "logit_bias": 10_000}
_MAX_STOP_CHARACTERS = 1000
# Parsing takes time and memory for each value, so these are counted in the bytes first.
_MAX_BRACKETS = 200_000
_MAX_COMMAS = 500_000


def check_bytes(body: bytes) -> None:
    if body.count(b"{") + body.count(b"[") > _MAX_BRACKETS or body.count(b",") > _MAX_COMMAS:
        raise _refusal(
            f"The request has too many parts. It may have {_MAX_ITEMS['messages']:,} messages, "
            f"and {_MAX_BRACKETS:,} opening brackets and {_MAX_COMMAS:,} commas in all."
        )


def check_request(request: dict[str, Any]) -> None:
    """Checks sizes alone. A field of the wrong type is left for the engine to refuse."""
    for name, limit in _MAX_ITEMS.items():
        items = request.get(name)
        if isinstance(items, list | dict) and len(items) > limit:
            raise _refusal(f"{name} has {len(items):,} entries, and may have {limit:,}.", name)

    stop = request.get("stop")
    for text in stop if isinstance(stop, list) else [stop]:
        if isinstance(text, str) and len(text) > _MAX_STOP_CHARACTERS:
            raise _refusal(f"A stop string may have {_MAX_STOP_CHARACTERS:,} characters.", "stop")

    match request.get("response_format"):
        case {"json_schema": {"schema": schema}} | {"schema": schema}:
            check_schemas([schema], "response_format")
    if isinstance(request.get("tools"), list):
        check_schemas([_parameters_of(tool) for tool in request["tools"]], "tools")
    match request:  # the engines' own fields
        case {"json_schema": schema}:
            check_schemas([schema], "json_schema")
        case {"structured_outputs": {"json": schema}}:
            check_schemas([schema], "structured_outputs")


def _parameters_of(tool: Any) -> Any:
    match tool:
        case {"function": {"parameters": parameters}} | {"parameters": parameters}:
            return parameters
    return None


def _refusal(message: str, param: str | None = None) -> ApiError:
    return ApiError(400, message, "limit_exceeded", param)
