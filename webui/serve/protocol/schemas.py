"""Refuse the JSON schemas that would crash or stall an engine's grammar compiler, or that no reply could follow."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from webui.serve.protocol.errors import ApiError

MAX_NODES = 20_000  # objects and lists, in all of one parameter's schemas together
MAX_DEPTH = 128  # levels of objects and lists, where following a $ref is one more

_IsProved = Callable[[Any], bool]


def check_schemas(schemas: list[Any], param: str) -> None:
    room = MAX_NODES
    for schema in schemas:
        if isinstance(schema, dict):
            graph = _Graph(schema, room, param)
            graph.check()
            room -= graph.size


def _children(node: Any) -> list[Any]:
    values = node.values() if isinstance(node, dict) else node
    return [value for value in values if isinstance(value, dict | list)]


def _listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


class _Graph:
    """A schema's objects and lists, joined by nesting and by `$ref`. Each is known by its `id`."""

    def __init__(self, root: dict[str, Any], max_nodes: int, param: str) -> None:
        self._root = root
        self._param = param
        nodes = [root]
        for node in nodes:  # it grows as it is walked
            nodes.extend(_children(node))
            if len(nodes) > max_nodes:
                raise self._refusal(f"The schemas in {param} may have {MAX_NODES:,} objects and lists in all.")
        self.size = len(nodes)

        self._anchors = {}
        for node in nodes:
            if isinstance(node, dict) and isinstance(node.get("$anchor"), str):
                self._anchors[f"#{node['$anchor']}"] = node
            if isinstance(node, dict) and isinstance(node.get("$id"), str):
                self._anchors[node["$id"]] = node
        self._heights: dict[int, int] = {}
        self._innermost_first: list[dict[str, Any]] = []

    def _refusal(self, message: str) -> ApiError:
        return ApiError(400, message, "invalid_schema", self._param)

    def check(self) -> None:
        self._height(self._root, depth=1)
        if not self._holds_for_all(self._starts_a_value):
            raise self._refusal("The schema has a $ref that leads back to itself, with no object or array in between.")
        if not self._holds_for_all(self._can_end):
            raise self._refusal("The schema requires a value to contain itself, so no reply could end.")

    def _targets(self, node: Any) -> list[Any]:
        """Returns what the node's `$ref` names, if it has one. The engine refuses one that names nothing."""
        reference = node.get("$ref") if isinstance(node, dict) else None
        if not isinstance(reference, str):
            return []
        if reference in self._anchors:
            return [self._anchors[reference]]
        document, _, pointer = reference.partition("#")
        target = self._anchors.get(document) if document else self._root
        try:
            for step in unquote(pointer).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]  # type: ignore[index]
        except (LookupError, TypeError, ValueError):
            return []
        return [target] if isinstance(target, dict) else []

    def _height(self, node: Any, depth: int) -> int:
        """Returns the levels from this node down, and raises if they reach too deep. A cycle is walked once."""
        if id(node) not in self._heights and depth <= MAX_DEPTH:
            self._heights[id(node)] = 0
            below = [self._height(child, depth + 1) for child in self._targets(node) + _children(node)]
            self._heights[id(node)] = 1 + max(below, default=0)
            if isinstance(node, dict):
                self._innermost_first.append(node)
        height = self._heights.get(id(node), 1)
        if depth - 1 + height > MAX_DEPTH:
            raise self._refusal(f"The schema is over {MAX_DEPTH} levels deep, counting each $ref as one.")
        return height

    def _holds_for_all(self, rule: Callable[[dict[str, Any], _IsProved], bool]) -> bool:
        """Returns whether the rule can be shown for every object, without assuming it of any."""
        unproved = {id(node): node for node in self._innermost_first}

        def is_proved(node: Any) -> bool:
            return id(node) not in unproved

        for _ in range(MAX_DEPTH):
            count_before = len(unproved)
            for key, node in list(unproved.items()):
                if rule(node, is_proved):
                    del unproved[key]
            if len(unproved) in (0, count_before):
                break
        return not unproved

    def _starts_a_value(self, schema: dict[str, Any], is_proved: _IsProved) -> bool:
        same_place = [part for keyword in ("allOf", "anyOf", "oneOf") for part in _listed(schema, keyword)]
        return all(map(is_proved, self._targets(schema) + same_place))

    def _can_end(self, schema: dict[str, Any], is_proved: _IsProved) -> bool:
        needed = self._targets(schema) + _listed(schema, "allOf")
        properties = schema.get("properties")
        if schema.get("type") == "object" and isinstance(properties, dict):
            needed += [properties.get(name) for name in _listed(schema, "required") if isinstance(name, str)]
        if schema.get("type") == "array" and schema.get("minItems"):
            needed.append(schema.get("items"))
        alternatives = _listed(schema, "anyOf") + _listed(schema, "oneOf")
        has_way_out = not alternatives or any(map(is_proved, alternatives))
        return has_way_out and all(map(is_proved, needed))
