"""Reads tool calls and tool definitions into OpenAI's form."""

from typing import Any

from webui.data.conversation import Message
from webui.data.layouts.cells import as_nested, as_text, list_in
from webui.data.layouts.layout import Row
from webui.data.records import BadRow, plain


def read_call(value: Any) -> dict[str, Any]:
    """Returns a call in OpenAI's wrapper, with its arguments parsed."""
    function = _unwrapped(value)
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("nested", column="tool_calls")
    arguments = as_nested(function.get("arguments") or {}, "arguments")
    call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    if value.get("id"):
        return {"id": value["id"]} | call
    return call


def read_tools(row: Row, messages: list[Message]) -> list[Any]:
    """Returns the row's tool definitions, and removes null padding from them and from the calls in `messages`.

    Columnar readers give every call, and every definition, the keys of all the others, as nulls.
    """
    tools = plain(list_in(row, "tools"))
    declared = _drop_null_parameters(tools)
    _drop_undeclared_nulls(messages, declared)
    tools = [_as_served(tool) for tool in tools]
    if tools or any("tool_calls" in message for message in messages):
        calls = [message.get("tool_calls") for message in messages]
        as_text([tools, calls])  # raises if either holds a broken character
    return tools


def _unwrapped(value: Any) -> Any:
    """Returns the function of a call or a definition, which may or may not stand in OpenAI's wrapper."""
    return value.get("function", value) if isinstance(value, dict) else None


def _drop_null_parameters(tools: list[Any]) -> dict[str, dict[str, Any]]:
    """Changes the definitions in place. Returns the parameters that remain, by the function's name."""
    declared = {}
    for tool in tools:
        if not isinstance(tool, dict):
            continue
        function = tool.get("function") or tool
        if not isinstance(function, dict):
            continue
        parameters = function.get("parameters")
        if not isinstance(parameters, dict) or not isinstance(parameters.get("properties"), dict):
            continue
        properties = {name: schema for name, schema in parameters["properties"].items() if schema is not None}
        parameters["properties"] = properties
        declared[str(function.get("name"))] = properties
    return declared


def _drop_undeclared_nulls(messages: list[Message], declared: dict[str, dict[str, Any]]) -> None:
    """Changes the calls in place. A null for a parameter that the function has may be meant, so it stays."""
    for message in messages:
        for call in message.get("tool_calls", ()):
            function = call["function"]
            parameters = declared.get(function["name"])
            arguments = function["arguments"]
            if parameters is not None and isinstance(arguments, dict):
                function["arguments"] = {
                    name: value for name, value in arguments.items() if value is not None or name in parameters
                }


def _as_served(tool: Any) -> Any:
    """Returns a definition as vLLM and llama.cpp rewrite it: wrapped, with its name and a description first."""
    function = _unwrapped(tool)
    if not isinstance(function, dict) or "name" not in function:
        return tool
    first = {"name": function["name"], "description": function.get("description") or ""}
    rest = {key: value for key, value in function.items() if key not in first}
    return {"type": "function", "function": first | rest}
