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
from webui.export.gguf_format.go_values import JSON, TOOL_NOTATIONS, ToolNotation, each, literal, when, written

# No template writes these by itself.
_TEXT = "Zq7text"
_RESULT = "Zq7\nresult"  # its line break shows whether a template writes it as JSON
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
{{ else }}{{ template "json_value" $item }}{{ end }}{{ "\\n" }}</parameter>{{ "\\n" }}{{ end }}
""".replace("\n", "")
_GEMMA_ARGUMENT = f"{{{_KEY}:1}}"
# How a template may write `_ARGUMENTS`, each with the piece that writes any arguments so.
_ARGUMENT_NOTATIONS = {
    json.dumps(_ARGUMENTS): written(JSON.name, ".Function.Arguments"),
    _TAGGED_ARGUMENT: _TAGGED_ARGUMENTS,
    _GEMMA_ARGUMENT: written("gemma_value", ".Function.Arguments"),
}
_MARKUP = re.compile(r"<[^<>\s]+>|\[[A-Z_]+\]")


class _ToolParts(NamedTuple):
    """Pieces of the Go template for a conversation with tools."""

    opening: str
    calls: str  # an assistant's turn that has some
    result: str
    answer_after_result: str
    closing_after_result: str
    call_mark: str  # at which Ollama begins to look for a call in a reply
    definitions: str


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


def _opening(chat: ChatFormat, notation: ToolNotation | None) -> str:
    """Returns all that comes before the first question's text. With a notation, that lists tools."""
    tools = [_TOOL, _TOOL] if notation else None

    def with_system_prompt(text: str) -> str:
        return "{{ $system }}".join(map(literal, text.split(_SYSTEM)))

    def piece(text: str) -> str:
        if notation is None:
            return with_system_prompt(text)
        parts = text.split(notation.text(_TOOL))
        if len(parts) != 3:
            raise TemplateError("the tools are not listed before the first question")
        before, between, after = parts
        listed = each(".Tools", written("tool", ".Function"), between)
        return with_system_prompt(before) + listed + with_system_prompt(after)

    without_system, _ = _between(chat, [_turn("user")], [_TEXT], tools)
    try:
        with_system, _ = _between(chat, [_turn("system", _SYSTEM), _turn("user")], [_TEXT], tools)
    except TemplateError:
        with_system = ""
    if _SYSTEM not in with_system:  # the template has no place for a system prompt, so that leads the first question
        with_system = f"{without_system}{_SYSTEM}\n\n"
    return when("$system", piece(with_system), piece(without_system))


def _written_calls(chat: ChatFormat, count: int) -> str:
    try:
        return chat.render([_turn("user"), _turn("assistant", "", calls=count)], [_TOOL])
    except TemplateError:  # Llama's refuses more than one
        return ""


def parser_for(chat: ChatFormat) -> str | None:
    """Returns the name of Ollama's parser for the model's replies. It needs none for calls in JSON."""
    call = _written_calls(chat, 1)
    if f"to=functions.{_NAME}" in call:
        return "harmony"
    if _GEMMA_ARGUMENT in call:
        return "gemma4"
    if _TAGGED_ARGUMENT not in call:
        return None
    # The first takes a reply to begin within its reasoning, and the second knows of none.
    return "qwen3.5" if chat.opens_thinking(chat.prompt_ids([_turn("user")])) else "qwen3-coder"


def _tool_notation(chat: ChatFormat) -> ToolNotation:
    prompt = chat.render([_turn("user")], [_TOOL], reply=True)
    for notation in TOOL_NOTATIONS:
        if notation.text(_TOOL) in prompt:
            return notation
    raise TemplateError("the tools are left out, or written in an unknown notation")


def _argument_notation(chat: ChatFormat) -> tuple[str, str]:
    call = _written_calls(chat, 1)
    for text, piece in _ARGUMENT_NOTATIONS.items():
        if text in call:
            return text, piece
    raise TemplateError("the calls are left out, or written in an unknown notation")


def _with_name(text: str) -> str:
    """Some templates name the tool again beside its result."""
    return "{{ or .ToolName $name }}".join(map(literal, text.split(_NAME)))


def _tool_parts(chat: ChatFormat) -> _ToolParts:
    """Raises unless the chat template writes tools and arguments in known notations."""
    notation = _tool_notation(chat)
    tools = [_TOOL]
    question, calling, result = _turn("user"), _turn("assistant", "", calls=1), _turn("tool", _RESULT)
    answered = [_turn("assistant"), question]

    arguments_text, arguments = _argument_notation(chat)
    call = [_NAME, arguments_text]
    result_text, written_result = _RESULT, "{{ .Content }}"
    if json.dumps(_RESULT) in chat.render([question, calling, result], tools):
        result_text, written_result = json.dumps(_RESULT), written(JSON.name, ".Content")
    between_calls = ""
    if _written_calls(chat, 2).count(_NAME) == 2:
        between_calls = _between(chat, [question, _turn("assistant", "", calls=2)], [*call, _NAME], tools)[2]

    turns = [question, calling, result, calling, result, result]
    marks = [_TEXT, *call, result_text, *call, result_text, result_text]
    _, to_open_call, to_arguments, to_result, result_to_open_call, _, _, between_results, closing = _between(
        chat, turns, marks, tools
    )
    # Some templates begin a call in another way once its question has been answered.
    _, to_call, _, _, result_to_call, *_, to_answer, _ = _between(chat, [*turns, *answered], [*marks, _TEXT], tools)
    lead = when(
        "gt $index $question",
        when('eq $last "tool"', literal(result_to_open_call), literal(to_open_call)),
        when('eq $last "tool"', literal(result_to_call), literal(to_call)),
    )
    written_call = "{{ $name = .Function.Name }}{{ $name }}" + literal(to_arguments) + arguments
    _, asking = _between(chat, [question], [_TEXT], tools)
    call_marks = _MARKUP.findall(to_call.removeprefix(asking))
    return _ToolParts(
        opening=_opening(chat, notation),
        calls=lead + each(".ToolCalls", written_call, between_calls),
        result=when('eq $last "tool"', _with_name(between_results), _with_name(to_result)) + written_result,
        answer_after_result=literal(to_answer),
        closing_after_result=literal(closing),
        call_mark=call_marks[-1] if call_marks else "",
        definitions=notation.definitions() + JSON.value_definitions(),
    )


def go_template(chat: ChatFormat, default_system: str | None) -> str:
    turns = [_turn("user"), _turn("assistant"), _turn("user")]
    _, to_answer, to_question, closing = map(literal, _between(chat, turns, [_TEXT] * 3))
    opening = _opening(chat, None)
    answer = to_answer + "{{ .Content }}"
    by_role = {"user": when("$last", to_question) + "{{ .Content }}", "assistant": answer}  # the opening begins one
    # Ollama finds the marks of calls and of reasoning by reading the template, and only in these forms.
    never_written = ""
    definitions = ""
    try:
        tools = _tool_parts(chat)
    except TemplateError:
        pass
    else:
        definitions = tools.definitions
        opening = when(".Tools", tools.opening, opening)
        answer = when('eq $last "tool"', tools.answer_after_result, to_answer) + "{{ .Content }}"
        by_role |= {"assistant": when(".ToolCalls", tools.calls, answer), "tool": tools.result}
        closing = when('eq $last "tool"', tools.closing_after_result, closing)
        never_written += when(".ToolCalls", f"{tools.call_mark} ")
    if chat.writes_reasoning:
        never_written += "{{ range .Messages }}" + chat.marks.open + "{{ .Thinking }}" + chat.marks.close + "{{ end }}"

    system = "{{ $system := .System }}"
    if default_system:
        system += when("not $system", literal(default_system).replace("{{ ", "{{ $system = ", 1))
    messages = "".join(when(f'eq .Role "{role}"', piece + "{{ $last = .Role }}") for role, piece in by_role.items())
    each_message = "{{ range $index, $_ := .Messages }}"
    note_question = when('eq .Role "user"', "{{ $question = $index }}")
    last_question = "{{ $question := 0 }}" + each_message + note_question + "{{ end }}"
    conversation = last_question + "{{ $last := `` }}{{ $name := `` }}" + each_message + messages + "{{ end }}"
    return when("false", never_written) + system + opening + conversation + closing + definitions
