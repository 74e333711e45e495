"""Reads tool calls and tool definitions into OpenAI's form."""

import re
from typing import Any

from webui.data.conversation import Message
from webui.data.layouts.cells import as_text
from webui.data.records import BadRow, plain
from webui.data.row import Row, as_json, structure_in

Tool = dict[str, Any]
_ARGUMENT_NAMES = ("arguments", "input", "args", "parameters")
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_PYTHON_TYPES = {
    **{name: name for name in _JSON_TYPES},
    **{"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "object"},
    **dict.fromkeys(("list", "tuple", "set"), "array"),
}
_PYTHON_TYPE = re.compile(r"(?P<outer>\w+)(?:\[(?P<inner>.*)\])?")


def read_call(written: Row) -> dict[str, Any]:
    """Returns a call in OpenAI's wrapper, with its arguments parsed."""
    written.expect("type", "function")
    function = written.child("function") or written
    name = function.take("name")
    if not isinstance(name, str):
        raise BadRow("nested", column="tool_calls")
    arguments = as_json(function.take(*_ARGUMENT_NAMES) or {}, "arguments")
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    if call_id := written.take("id", "tool_use_id", "call_id"):
        return {"id": as_text(call_id)} | call
    return call


def are_calls(value: Any) -> bool:
    """Returns whether an answer is a call or a list of calls, as xLAM's answers are."""
    structure = structure_in(value)
    items = structure if isinstance(structure, list) else [structure]
    return bool(items) and all(map(_is_call, items))


def _is_call(value: Any) -> bool:
    function = value.get("function", value) if isinstance(value, dict) else None
    return isinstance(function, dict) and "name" in function and not function.keys().isdisjoint(_ARGUMENT_NAMES)


def read_tools(holder: Row, key: str) -> list[Tool]:
    """Returns the functions that a field defines. A vendor's built-in tool has no definition, and stays unused."""
    tools = []
    for written in holder.children_at(key):
        if group := written.key("tools", "function_declarations"):  # Bedrock's and Gemini's
            tools += read_tools(written, group)
            continue
        function = written.child("function", "tool_spec") or written
        if function.key("name"):
            written.expect("type", "function")
            tools.append(_read_function(function))
    return tools


def _read_function(function: Row) -> Tool:
    """Returns a definition as vLLM and llama.cpp rewrite it: wrapped, with its name and a description first."""
    definition = {"name": as_text(function.take("name")), "description": as_text(function.take("description"))}
    if key := function.key("parameters", "input_schema", "parameters_json_schema"):
        schema = as_json(function.take_column(key), key)
        is_wrapped = isinstance(schema, dict) and schema.keys() == {"json"}  # Bedrock's
        definition["parameters"] = _as_json_schema(as_json(schema["json"], key) if is_wrapped else schema)
    elif function.has("parameters"):
        definition["parameters"] = _as_json_schema({})
    if function.key("strict"):
        definition["strict"] = plain(function.take("strict"))
    return {"type": "function", "function": definition}


def _as_json_schema(parameters: Any) -> Any:
    if not isinstance(parameters, dict):
        return parameters
    present = {name: value for name, value in parameters.items() if value is not None}
    is_schema = isinstance(present.get("type"), str) or _are_properties(present.get("properties"))
    if not is_schema and all(isinstance(value, dict) for value in present.values()):
        return _from_python_types(present)
    if isinstance(present.get("properties"), dict):
        # Columnar readers give every definition the properties of all the others, as nulls.
        present["properties"] = {name: value for name, value in present["properties"].items() if value is not None}
    return _with_lower_case_types(present)


def _are_properties(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(item, dict | None) for item in value.values())


def _with_lower_case_types(schema: Any) -> Any:
    """Gemini writes "OBJECT" and "STRING"."""
    if isinstance(schema, list):
        return [_with_lower_case_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {key: _with_lower_case_types(value) for key, value in schema.items()}
    if isinstance(schema.get("type"), str) and schema["type"].lower() in _JSON_TYPES:
        converted["type"] = schema["type"].lower()
    return converted


def _from_python_types(parameters: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Returns the JSON schema of xLAM's parameters, each of which has a type such as "List[int], optional"."""
    properties = {}
    required = []
    for name, parameter in parameters.items():
        written_type = str(parameter.get("type", ""))
        python_type, optional, _ = written_type.partition(", optional")
        properties[name] = _schema_of(python_type) | {key: value for key, value in parameter.items() if key != "type"}
        if "type" not in properties[name] and python_type:  # JSON has no such type, so the model gets it in words
            properties[name]["description"] = f"{parameter.get('description', '')} ({python_type})".strip()
        if not optional and "default" not in parameter:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _schema_of(python_type: str) -> dict[str, Any]:
    parts = _PYTHON_TYPE.fullmatch(python_type.strip())
    json_type = _PYTHON_TYPES.get(parts["outer"].lower()) if parts else None
    if not (parts and json_type):
        return {}
    items = _schema_of(parts["inner"]) if json_type == "array" and parts["inner"] else None
    return {"type": json_type, "items": items} if items else {"type": json_type}


def drop_null_padding(messages: list[Message], tools: list[Tool]) -> None:
    """Removes the null arguments that a columnar reader copied from other functions' calls.

    A null for a parameter that the function has may be meant, so it stays.
    """
    declared = {}
    for tool in tools:
        parameters = tool["function"].get("parameters")
        if isinstance(parameters, dict) and isinstance(parameters.get("properties"), dict):
            declared[tool["function"]["name"]] = parameters["properties"]
    for message in messages:
        for call in message.get("tool_calls", ()):
            function = call["function"]
            properties = declared.get(function["name"])
            arguments = function["arguments"]
            if properties is not None and isinstance(arguments, dict):
                function["arguments"] = {
                    name: value for name, value in arguments.items() if value is not None or name in properties
                }
