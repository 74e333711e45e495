"""What the gateway refuses before an engine sees it."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from webui.serve.protocol import limits
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.schemas import MAX_DEPTH, MAX_NODES

STRING = {"type": "string"}
SELF = {"$ref": "#"}


def chain(length, link=lambda reference: reference, order=lambda numbers: numbers):
    definitions = {f"d{number}": link({"$ref": f"#/$defs/d{number + 1}"}) for number in order(range(length))}
    return {"$defs": definitions | {f"d{length}": STRING}, "$ref": "#/$defs/d0"}


def holding(schema, required=True):
    return {"type": "object", "properties": {"next": schema}, "required": ["next"] if required else []}


def nested(levels):
    schema = STRING
    for _ in range(levels):
        schema = {"type": "array", "items": schema}
    return schema


class Leaf(BaseModel):
    kind: Literal["leaf"]


class Branch(BaseModel):
    children: list["Branch | Leaf"]
    parent: "Branch | None"


BAD_SCHEMAS = {
    "chained": (chain(1000), "deep"),
    "chained from the end": (chain(1000, order=reversed), "deep"),
    "chained through objects": (chain(100, holding), "deep"),
    "nested": (nested(MAX_DEPTH), "deep"),
    "wide": ({"anyOf": [{"const": number} for number in range(MAX_NODES)]}, "objects and lists"),
    "itself": (SELF, "back to itself"),
    "two in a ring": ({"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/b"}, "b": SELF}}, "back to itself"),
    "by an anchor": ({"$anchor": "a", "allOf": [{"$ref": "#a"}]}, "back to itself"),
    "as an alternative": ({"anyOf": [SELF, STRING]}, "back to itself"),
    "required of itself": (holding(SELF), "no reply could end"),
    "lists without end": ({"type": "array", "minItems": 1, "items": SELF}, "no reply could end"),
}
GOOD_SCHEMAS = [
    chain(50),
    nested(MAX_DEPTH - 1),
    holding(SELF, required=False),
    holding({"anyOf": [SELF, {"type": "null"}]}),
    {"type": "array", "items": SELF},
    Branch.model_json_schema(),
    {"type": "object", "properties": {"$ref": STRING, "anyOf": STRING, "required": STRING}},
]


def as_format(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}


def as_tool(schema):
    return {"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}]}


def check(request):
    body = json.dumps(request).encode()
    limits.check_bytes(body)
    limits.check_request(json.loads(body))


@pytest.mark.parametrize("place", [as_format, as_tool])
@pytest.mark.parametrize("name", BAD_SCHEMAS)
def test_a_schema_that_is_too_large_or_has_no_end_is_refused(place, name):
    schema, cause = BAD_SCHEMAS[name]
    with pytest.raises(ApiError, match=cause) as refused:
        check(place(schema))
    assert refused.value.status == 400
    assert [refused.value.body["error"]["param"]] == list(place(schema))


@pytest.mark.parametrize("schema", GOOD_SCHEMAS)
def test_deep_and_recursive_schemas_that_can_end_are_taken(schema):
    check(as_format(schema) | as_tool(schema))


@pytest.mark.parametrize(
    ("request_", "limit"),
    [
        ({"messages": [{"role": "user", "content": ""}] * 4097}, "4,096"),
        ({"messages": [{"role": "user", "content": ""}] * 450_000}, "4,096 messages"),
        ({"prompt": [1] * 600_000}, "500,000"),
        ({"tools": [{"name": "f"}] * 513}, "512"),
        ({"logit_bias": dict.fromkeys(map(str, range(10_001)), 1)}, "10,000"),
        ({"stop": ["a" * 1001]}, "1,000"),
    ],
)
def test_a_refusal_states_the_limit(request_, limit):
    with pytest.raises(ApiError, match=limit):
        check(request_)
