"""A chat template in Ollama's template language, which is Go's.

Jinja can't be translated in general. So the model's template renders a few conversations of placeholders, and what it
writes between them becomes the Go template's text.
"""

import json
import re
from typing import Any, NamedTuple

from jinja2 import TemplateError

from webui.data.conversation import Message
from webui.data.tokenize.chat_format import ChatFormat
from webui.export.gguf_format.gguf_vocabulary import adds_bos

# No template writes these by itself.
_TEXT = "Zq7text"
_SYSTEM = "Zq7system"
_NAME = "Zq7name"
_KEY = "Zq7key"
_ARGUMENTS = {_KEY: 1}
_PARAMETERS = {"type": "object", "properties": {_KEY: {"type": "integer"}}}
_TOOL = {"type": "function", "function": {"name": "Zq7tool", "description": "Zq7", "parameters": _PARAMETERS}}
# Qwen3.5 gives each argument a tag of its own. A string stands as it is, and a truth value as Python prints it.
_TAGGED_ARGUMENT = f"<parameter={_KEY}>\n1\n</parameter>\n"
_TAGGED_ARGUMENTS = """
{{ range $key, $item := .Function.Arguments }}{{ $type := printf "%T" $item }}<parameter={{ $key }}>{{ "\\n" }}
{{ if eq $type "string" }}{{ $item }}{{ else if eq $type "<nil>" }}None
{{ else if eq $type "bool" }}{{ if $item }}True{{ else }}False{{ end }}
{{ else }}{{ template "value" $item }}{{ end }}{{ "\\n" }}</parameter>{{ "\\n" }}{{ end }}
""".replace("\n", "")
_MARKUP = re.compile(r"<[^<>\s]+>|\[[A-Z_]+\]")

# JSON with spaces, as chat templates write it. Ollama has sorted each object's keys, and dropped those it doesn't know.
_JSON_WRITERS = """
{{ define "value" }}{{ $type := printf "%T" . }}
{{ if eq $type "string" }}{{ printf "%q" . }}
{{ else if eq $type "[]interface {}" "[]string" }}
[{{ range $place, $item := . }}{{ if $place }}, {{ end }}{{ template "value" $item }}{{ end }}]
{{ else if eq $type "map[string]interface {}" "template.templateArgs" }}{{ $comma := false }}
{{ "{" }}{{ range $key, $item := . }}{{ if $comma }}, {{ end }}{{ $comma = true }}
{{ printf "%q" $key }}: {{ template "value" $item }}{{ end }}}
{{ else }}{{ json . }}{{ end }}{{ end }}
{{ define "properties" }}{{ $comma := false }}
{{ "{" }}{{ range $key, $item := . }}{{ if $comma }}, {{ end }}{{ $comma = true }}
{{ printf "%q" $key }}: {{ if or $item.AnyOf $item.Properties (ne (len $item.Type) 1) }}{{ json $item }}{{ else }}
{"type": {{ json $item.Type }}
{{ with $item.Description }}, "description": {{ template "value" . }}{{ end }}
{{ with $item.Enum }}, "enum": {{ template "value" . }}{{ end }}
{{ with $item.Items }}, "items": {{ template "value" . }}{{ end }}}{{ end }}{{ end }}}{{ end }}
{{ define "tool" }}
{"type": "function", "function": {"name": {{ template "value" .Name }}
, "description": {{ template "value" .Description }}
, "parameters": {"type": "object", "properties": {{ template "properties" .Parameters.Properties }}
{{ with .Parameters.Required }}, "required": {{ template "value" . }}{{ end }}
{{ with .Parameters.Defs }}, "$defs": {{ template "value" . }}{{ end }}}}}{{ end }}
""".replace("\n", "")


class _ToolParts(NamedTuple):
    """Pieces of the Go template for a conversation with tools."""

    opening: str
    calls: str  # an assistant's turn that has some
    result: str
    answer_after_result: str
    closing_after_result: str
    call_mark: str  # at which Ollama begins to look for a call in a reply


def _literal(text: str) -> str:
    """Returns a piece of a Go template that writes exactly this text."""
    if not text:
        return ""
    quoted = json.dumps(text, ensure_ascii=False)
    escaped = (character if character.isprintable() else f"\\U{ord(character):08x}" for character in quoted)
    return "{{ " + "".join(escaped) + " }}"


def _if(condition: str, then: str, otherwise: str = "") -> str:
    return "{{ if " + condition + " }}" + then + ("{{ else }}" + otherwise if otherwise else "") + "{{ end }}"


def _each(items: str, item: str, separator: str) -> str:
    return "{{ range $place, $_ := " + items + " }}" + _if("$place", _literal(separator)) + item + "{{ end }}"


def _turn(role: str, content: str = _TEXT, calls: int = 0) -> Message:
    call = {"id": "Zq7callid", "type": "function", "function": {"name": _NAME, "arguments": _ARGUMENTS}}
    message: Message = {"role": role, "content": content}
    if role == "tool":
        message["tool_call_id"] = call["id"]
    return message | {"tool_calls": [call] * calls} if calls else message


def _between(chat: ChatFormat, turns: list[Message], marks: list[str], tools: list[Any] | None = None) -> list[str]:
    """Returns what the chat template writes before, between and after the marks, when it asks for a reply."""
    text = chat.render(turns, tools, reply=True)
    if adds_bos(chat):  # Ollama adds that token itself
        text = text.removeprefix(chat.tokenizer.bos_token)
    pieces = []
    for mark in marks:
        before, found, text = text.partition(mark)
        if not found:
            raise TemplateError("a part is left out, or written in another form")
        pieces.append(before)
    return [*pieces, text]


def _opening(chat: ChatFormat, tools: list[Any] | None) -> str:
    """Returns all that comes before the first question's text."""

    def piece(text: str) -> str:
        if tools is None:
            return "{{ $system }}".join(map(_literal, text.split(_SYSTEM)))
        parts = text.split(json.dumps(_TOOL))
        if len(parts) != len(tools) + 1:
            raise TemplateError("the tools are not written as JSON")
        before, after = ("{{ $system }}".join(map(_literal, part.split(_SYSTEM))) for part in (parts[0], parts[-1]))
        return before + _each(".Tools", '{{ template "tool" .Function }}', parts[1]) + after

    without_system, _ = _between(chat, [_turn("user")], [_TEXT], tools)
    try:
        with_system, _ = _between(chat, [_turn("system", _SYSTEM), _turn("user")], [_TEXT], tools)
    except TemplateError:
        with_system = ""
    if _SYSTEM not in with_system:  # the template has no place for a system prompt, so that leads the first question
        with_system = f"{without_system}{_SYSTEM}\n\n"
    return _if("$system", piece(with_system), piece(without_system))


def _tags_arguments(chat: ChatFormat) -> bool:
    try:
        return _TAGGED_ARGUMENT in chat.render([_turn("user"), _turn("assistant", "", calls=1)], [_TOOL])
    except TemplateError:
        return False


def parser_for(chat: ChatFormat) -> str | None:
    """Returns the name of Ollama's parser for the model's replies. It needs none for calls in JSON."""
    if not _tags_arguments(chat):
        return None
    # The first takes a reply to begin within its reasoning, and the second knows of none.
    return "qwen3.5" if chat.opens_thinking(chat.prompt_ids([_turn("user")])) else "qwen3-coder"


def _tool_parts(chat: ChatFormat) -> _ToolParts:
    """Raises unless the chat template writes tools as plain JSON, and arguments as that or in tags."""
    tools = [_TOOL, _TOOL]
    call = [_NAME, json.dumps(_ARGUMENTS)]
    arguments = '{{ template "value" .Function.Arguments }}'
    if _tags_arguments(chat):
        call = [_NAME, _TAGGED_ARGUMENT]
        arguments = _TAGGED_ARGUMENTS
    question, result = _turn("user"), _turn("tool")
    turns = [question, _turn("assistant", "", calls=2), result, result, _turn("assistant"), question]
    marks = [_TEXT, *call, *call, *[_TEXT] * 4]
    _, to_call, to_arguments, between_calls, _, to_result, between_results, to_answer, *_ = _between(
        chat, turns, marks, tools
    )
    # Some templates begin a call in another way once its question has been answered.
    turns = [question, _turn("assistant", "", calls=1), result, _turn("assistant", "", calls=1), result]
    marks = [_TEXT, *call, _TEXT, *call, _TEXT]
    _, to_open_call, *_, result_to_open_call, _, _, closing = _between(chat, turns, marks, tools)
    result_to_call = _between(chat, [*turns, _turn("assistant"), question], marks, tools)[4]

    written_call = "{{ .Function.Name }}" + _literal(to_arguments) + arguments
    lead = _if(
        "gt $index $question",
        _if('eq $last "tool"', _literal(result_to_open_call), _literal(to_open_call)),
        _if('eq $last "tool"', _literal(result_to_call), _literal(to_call)),
    )
    _, asking = _between(chat, [question], [_TEXT], tools)
    call_marks = _MARKUP.findall(to_call.removeprefix(asking))
    return _ToolParts(
        opening=_opening(chat, tools),
        calls=lead + _each(".ToolCalls", written_call, between_calls),
        result=_if('eq $last "tool"', _literal(between_results), _literal(to_result)) + "{{ .Content }}",
        answer_after_result=_literal(to_answer),
        closing_after_result=_literal(closing),
        call_mark=call_marks[-1] if call_marks else "",
    )


def go_template(chat: ChatFormat, default_system: str | None) -> str:
    turns = [_turn("user"), _turn("assistant"), _turn("user")]
    _, to_answer, to_question, closing = map(_literal, _between(chat, turns, [_TEXT] * 3))
    opening = _opening(chat, None)
    answer = to_answer + "{{ .Content }}"
    by_role = {"user": _if("$last", to_question) + "{{ .Content }}", "assistant": answer}  # the opening begins one
    # Ollama finds the marks of calls and of reasoning by reading the template, and only in these forms.
    never_written = ""
    definitions = ""
    try:
        tools = _tool_parts(chat)
    except TemplateError:
        pass
    else:
        definitions = _JSON_WRITERS
        opening = _if(".Tools", tools.opening, opening)
        answer = _if('eq $last "tool"', tools.answer_after_result, to_answer) + "{{ .Content }}"
        by_role |= {"assistant": _if(".ToolCalls", tools.calls, answer), "tool": tools.result}
        closing = _if('eq $last "tool"', tools.closing_after_result, closing)
        never_written += _if(".ToolCalls", f"{tools.call_mark} ")
    if chat.writes_reasoning:
        never_written += "{{ range .Messages }}" + chat.marks.open + "{{ .Thinking }}" + chat.marks.close + "{{ end }}"

    system = "{{ $system := .System }}"
    if default_system:
        system += _if("not $system", _literal(default_system).replace("{{ ", "{{ $system = ", 1))
    messages = "".join(_if(f'eq .Role "{role}"', piece + "{{ $last = .Role }}") for role, piece in by_role.items())
    each_message = "{{ range $index, $_ := .Messages }}"
    note_question = _if('eq .Role "user"', "{{ $question = $index }}")
    last_question = "{{ $question := 0 }}" + each_message + note_question + "{{ end }}"
    conversation = last_question + "{{ $last := `` }}" + each_message + messages + "{{ end }}"
    return _if("false", never_written) + system + opening + conversation + closing + definitions
