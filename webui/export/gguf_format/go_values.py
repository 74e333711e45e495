"""Pieces of a Go template: text, branches and loops, and a tool or a value in each notation that chat templates use.

Ollama has sorted each object's keys by then, and dropped from a tool the keywords that it doesn't know.
"""

import json
from dataclasses import dataclass
from typing import Any, Protocol

_INDENTED_DEPTHS = 9  # a Go template can't count, so each depth has a definition of its own


def literal(text: str) -> str:
    """Returns a piece that writes exactly this text."""
    if not text:
        return ""
    quoted = json.dumps(text, ensure_ascii=False)
    escaped = (character if character.isprintable() else f"\\U{ord(character):08x}" for character in quoted)
    return "{{ " + "".join(escaped) + " }}"


def when(condition: str, then: str, otherwise: str = "") -> str:
    return "{{ if " + condition + " }}" + then + ("{{ else }}" + otherwise if otherwise else "") + "{{ end }}"


def each(items: str, item: str, separator: str) -> str:
    """Within `item`, the dot is the item, and `$key` its key or its place."""
    loop = "{{ range $key, $_ := " + items + " }}" + when("$later", literal(separator)) + "{{ $later = true }}"
    return "{{ $later := false }}" + loop + item + "{{ end }}"


def written(definition: str, value: str) -> str:
    return '{{ template "' + definition + '" ' + value + " }}"


def _define(name: str, body: str) -> str:
    return '{{ define "' + name + '" }}' + body + "{{ end }}"


class ToolNotation(Protocol):
    def text(self, tool: dict[str, Any]) -> str:
        """Returns a tool with one parameter, an optional integer, as a chat template writes it."""

    def definitions(self) -> str:
        """Defines "tool", which writes a function."""


_JSON_STRING = '{{ printf "%q" . }}'
# Python puts a text in single quotes, unless it has one. 39 is that character.
_PYTHON_STRING = """
{{ $text := . }}{{ $quoted := printf "%q" . }}{{ $plain := true }}
{{ range len . }}{{ if eq (index $text .) 39 }}{{ $plain = false }}{{ end }}{{ end }}
{{ if $plain }}'{{ slice $quoted 1 (len (slice $quoted 1)) }}'{{ else }}{{ $quoted }}{{ end }}
""".replace("\n", "")


@dataclass(frozen=True)
class JsonLike:
    """JSON as Python writes it, or Python's own dictionaries."""

    name: str  # of its definition for any value
    indent: int | None = None
    is_python: bool = False
    is_bare: bool = False  # a tool is written as its function alone

    def text(self, tool: dict[str, Any]) -> str:
        value = tool["function"] if self.is_bare else tool
        return repr(value) if self.is_python else json.dumps(value, indent=self.indent)

    def definitions(self) -> str:
        plain_property = self._object(
            4,
            type=self._value(5, "(index .Type 0)"),
            description=(".Description", self._value(5, ".Description")),
            enum=(".Enum", self._value(5, ".Enum")),
            items=(".Items", self._value(5, ".Items")),
        )
        any_property = when("or .AnyOf .Properties (ne (len .Type) 1)", "{{ json . }}", plain_property)
        parameters = self._object(
            2,
            type=literal(self._quoted("object")),
            properties=self._mapping(3, ".Parameters.Properties", any_property),
            required=(".Parameters.Required", self._value(3, ".Parameters.Required")),
            **{"$defs": (".Parameters.Defs", self._value(3, ".Parameters.Defs"))},
        )
        name, description = self._value(2, ".Name"), self._value(2, ".Description")
        function = self._object(1, name=name, description=description, parameters=parameters)
        tool = self._object(0, type=literal(self._quoted("function")), function=function)
        own_values = "" if self.name == JSON.name else self.value_definitions()
        return _define("tool", function if self.is_bare else tool) + own_values

    def value_definitions(self) -> str:
        definitions = ""
        for depth in range(_INDENTED_DEPTHS if self.indent else 1):
            item = self._value(depth + 1, ".")
            string = _PYTHON_STRING if self.is_python else _JSON_STRING
            body = when('eq $type "string"', string, "{{ json . }}")
            body = when('eq $type "[]interface {}" "[]string"', self._bracketed(depth, "[]", ".", item), body)
            is_mapping = 'eq $type "map[string]interface {}" "template.templateArgs"'
            body = when(is_mapping, self._mapping(depth, ".", item), body)
            definitions += _define(self._name_at(depth), '{{ $type := printf "%T" . }}' + body)
        return definitions

    def _name_at(self, depth: int) -> str:
        return f"{self.name}{min(depth, _INDENTED_DEPTHS - 1)}" if self.indent else self.name

    def _value(self, depth: int, value: str) -> str:
        return written(self._name_at(depth), value)

    def _quoted(self, word: str) -> str:
        return repr(word) if self.is_python else json.dumps(word)

    def _new_line(self, depth: int) -> str:
        return "\n" + " " * self.indent * depth if self.indent else ""

    def _comma(self, depth: int) -> str:
        return "," + (self._new_line(depth + 1) or " ")

    def _bracketed(self, depth: int, brackets: str, items: str, item: str) -> str:
        opening = literal(brackets[0] + self._new_line(depth + 1))
        closing = literal(self._new_line(depth) + brackets[1])
        return when(items, opening + each(items, item, self._comma(depth)) + closing, literal(brackets))

    def _mapping(self, depth: int, items: str, item: str) -> str:
        return self._bracketed(depth, "{}", items, self._value(depth, "$key") + literal(": ") + item)

    def _object(self, depth: int, /, **members: str | tuple[str, str]) -> str:
        """A member with a condition before it is left out unless that holds. The first has none."""
        pieces = ""
        for key, member in members.items():
            lead = self._comma(depth) if pieces else "{" + self._new_line(depth + 1)
            head = literal(f"{lead}{self._quoted(key)}: ")
            pieces += head + member if isinstance(member, str) else when(member[0], head + member[1])
        return pieces + literal(self._new_line(depth) + "}")


_TYPESCRIPT_TOOL = """
// {{ .Description }}{{ "\\n" }}type {{ .Name }} = {{ if .Parameters.Properties }}(_: {{ "{\\n" }}
{{ range $key, $_ := .Parameters.Properties }}{{ with .Description }}// {{ . }}{{ "\\n" }}{{ end }}
{{ $mark := "?" }}{{ range $.Parameters.Required }}{{ if eq . $key }}{{ $mark = "" }}{{ end }}{{ end }}
{{ $key }}{{ $mark }}: {{ $type := toTypeScriptType . }}
{{ if and (eq $type "string") .Enum }}{{ range $place, $_ := .Enum }}{{ if $place }} | {{ end }}"{{ . }}"{{ end }}
{{ else if and (eq $type "any[]") .Items }}{{ $item := print (index .Items "type") }}
{{ if eq $item "string" "boolean" "object" }}{{ $item }}{{ else if eq $item "number" "integer" }}number
{{ else }}any{{ end }}[]
{{ else if eq $type "Record<string, any>" }}object{{ else }}{{ $type }}{{ end }},{{ "\\n" }}{{ end }}
}){{ else }}(){{ end }} => any;
""".replace("\n", "")


class TypeScript:
    """That of gpt-oss."""

    def text(self, tool: dict[str, Any]) -> str:
        function = tool["function"]
        [key] = function["parameters"]["properties"]
        return f"// {function['description']}\ntype {function['name']} = (_: {{\n{key}?: number,\n}}) => any;"

    def definitions(self) -> str:
        return _define("tool", _TYPESCRIPT_TOOL)


_GEMMA_DEFINITIONS = """
{{ define "gemma_value" }}{{ $type := printf "%T" . }}{{ $later := false }}
{{ if eq $type "string" }}<|"|>{{ . }}<|"|>
{{ else if eq $type "[]interface {}" "[]string" }}
[{{ range $place, $_ := . }}{{ if $place }},{{ end }}{{ template "gemma_value" . }}{{ end }}]
{{ else if eq $type "map[string]interface {}" "template.templateArgs" }}{{ "{" }}
{{ range $key, $_ := . }}{{ if $later }},{{ end }}{{ $later = true }}{{ $key }}:{{ template "gemma_value" . }}{{ end }}}
{{ else }}{{ json . }}{{ end }}{{ end }}
{{ define "gemma_type" }}type:<|"|>
{{ if eq . "string" }}STRING{{ else if eq . "integer" }}INTEGER{{ else if eq . "number" }}NUMBER
{{ else if eq . "boolean" }}BOOLEAN{{ else if eq . "array" }}ARRAY{{ else if eq . "object" }}OBJECT{{ end }}<|"|>
{{ end }}
{{ define "tool" }}declaration:{{ .Name }}{description:{{ template "gemma_value" .Description }},parameters:{{ "{" }}
{{ with .Parameters.Properties }}properties:{{ "{" }}{{ $later := false }}
{{ range $key, $_ := . }}{{ if $later }},{{ end }}{{ $later = true }}{{ $key }}:{{ "{" }}
{{ with .Description }}description:{{ template "gemma_value" . }},{{ end }}
{{ if and .Enum (eq (print .Type) "string") }}enum:{{ template "gemma_value" .Enum }},{{ end }}
{{ with .Items }}items:{{ "{" }}{{ template "gemma_type" (print (index . "type")) }}},{{ end }}
{{ template "gemma_type" (print .Type) }}}{{ end }}},{{ end }}
{{ with .Parameters.Required }}required:{{ template "gemma_value" . }},{{ end }}
{{ template "gemma_type" "object" }}}}{{ end }}
""".replace("\n", "")


class Gemma:
    """That of Gemma 4."""

    def text(self, tool: dict[str, Any]) -> str:
        function = tool["function"]
        [key] = function["parameters"]["properties"]
        parameters = "{properties:{" + key + ":{type:'INTEGER'}},type:'OBJECT'}"
        text = f"declaration:{function['name']}{{description:'{function['description']}',parameters:{parameters}}}"
        return text.replace("'", '<|"|>')

    def definitions(self) -> str:
        return _GEMMA_DEFINITIONS


JSON = JsonLike("json_value")
TOOL_NOTATIONS: list[ToolNotation] = [  # the first that a prompt has is taken
    JSON,
    JsonLike(JSON.name, is_bare=True),
    JsonLike("indented_value", indent=4),
    JsonLike("python_value", is_python=True),
    TypeScript(),
    Gemma(),
]
