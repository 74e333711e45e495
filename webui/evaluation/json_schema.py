"""The user's JSON schema, and whether a reply follows it."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from webui.core.problems import error
from webui.data.records import BadRow
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.schemas import check_schemas

_CODE_FENCE = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
_CAUSE_CHARACTERS = 200


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_schema(text: str) -> dict[str, Any]:
    try:
        definition = json.loads(text)
        if not isinstance(definition, dict):
            raise ValueError("it is not an object")
        check_schemas([definition], "--json-schema")
        validators.validator_for(definition, Draft202012Validator).check_schema(definition)
    except (ValueError, RecursionError, SchemaError, ApiError) as cause:
        first_line, _, _ = str(cause).partition("\n")
        raise error("invalid_option.schema", cause=first_line[:_CAUSE_CHARACTERS]) from cause
    return definition


def value_in(reply: str, definition: dict[str, Any]) -> Any:
    """Returns the reply's JSON, or raises `BadRow`. A server may accept a schema and not enforce it."""
    fenced = _CODE_FENCE.fullmatch(reply)
    try:
        value = json.loads(fenced[1] if fenced else reply, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as cause:
        raise BadRow("off_schema", cause=str(cause)[:_CAUSE_CHARACTERS]) from None
    # With a registry of its own, it fetches no $ref from the network.
    validator = validators.validator_for(definition, Draft202012Validator)(definition, registry=Registry())
    try:
        mistake = best_match(validator.iter_errors(value))
    except Unresolvable as cause:
        raise error("invalid_option.schema", cause=str(cause)[:_CAUSE_CHARACTERS]) from cause
    if mistake:
        raise BadRow("off_schema", cause=mistake.message[:_CAUSE_CHARACTERS])
    return value


def object_of(**properties: dict[str, Any]) -> dict[str, Any]:
    """Returns the schema of an object that has exactly these fields."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
