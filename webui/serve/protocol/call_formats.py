"""How each family writes a tool call, as the response templates that transformers' parser reads."""

from contextlib import suppress
from typing import Any

Json = dict[str, Any]

# For the forms in which the opening pattern captures the function's name, and the JSON after it is the arguments.
_NAME_THEN_ARGUMENTS = {"content": "json", "transform": {"name": "{name}", "arguments": "{content}"}}

# gpt-oss names the function after the channel, and its template names it before the channel.
_HARMONY = _NAME_THEN_ARGUMENTS | {
    "open_pattern": r"(?:<\|end\|>)?(?:<\|start\|>assistant)?(?:<\|channel\|>\w+)?\s*to=functions\.(?P<name>[\w.-]+)"
    r"(?:<\|channel\|>|<\|constrain\|>|[\w ])*<\|message\|>",
    "close": "<|call|>",
}
# Llama's call has no tags: it is the whole reply.
_LLAMA = _NAME_THEN_ARGUMENTS | {
    "open_pattern": r'^\s*(?:<\|python_tag\|>)?\s*\{\s*(?:"type":\s*"function",\s*)?"name":\s*"(?P<name>[^"]+)",\s*'
    r'"(?:parameters|arguments)":',
    "close_pattern": r"\}\s*\Z",
}
_MISTRAL = _NAME_THEN_ARGUMENTS | {
    "open_pattern": r"\[TOOL_CALLS\](?P<name>[\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]",
    "close_pattern": r"(?=\[TOOL_CALLS\])",
}
_MISTRAL_LIST = {"open": "[TOOL_CALLS]", "content": "json"}  # up to Mistral Small 3.1
_LIST = {"open": "<|tool_call|>", "close": "<|/tool_call|>", "content": "json"}  # Phi-4-mini and Granite 3
_TAGGED = {"open": "<tool_call>", "close": "</tool_call>", "content": "json"}  # the commonest form

# Text in a chat template, and the form of call that it gives away. The first match wins.
_FORMS_BY_MARKER: dict[str, Json] = {
    "<|channel|>": _HARMONY,
    "[ARGS]": _MISTRAL,
    "[TOOL_CALLS]": _MISTRAL_LIST,
    "<|tool_call|>": _LIST,
    "<|start_header_id|>ipython": _LLAMA,
}


def _with_text_around(call_form: Json) -> Json:
    """Returns the response template of a reply that has any number of such calls amid its text."""
    fields = {"tool_calls": call_form | {"repeats": True}, "content": {"content": "text"}}
    return {"start_anchor": "assistant", "fields": fields}  # the anchor is required, and no prompt is searched for it


def _keeping_white_space(template: Json) -> Json:
    """Where an argument is raw text between tags, only the line break on either side of it is the template's."""
    call_form = template["fields"].get("tool_calls", {})
    options = call_form.get("content_args", {})
    if call_form.get("content") != "xml-inline" or options.get("value_parser") != {"name": "text"}:
        return template
    options = options | {
        "tag_pattern": options["tag_pattern"].replace(r"\s*(?P<value>.*?)\s*", r"\n?(?P<value>.*?)\n?"),
        "value_parser": {"name": "text", "args": {"strip": False}},
    }
    return template | {"fields": template["fields"] | {"tool_calls": call_form | {"content_args": options}}}


def by_sign(template: str) -> Json | None:
    """Returns the response template of a family whose calls TRL can't read, or reads only as its template has them."""
    for marker, call_form in _FORMS_BY_MARKER.items():
        if marker in template:
            return _with_text_around(call_form)
    return None


def response_template(tokenizer: Any) -> Json | None:
    """Returns the response template for this model's calls, or None if they can't be read."""
    template = str(tokenizer.chat_template)
    known = by_sign(template) or getattr(tokenizer, "response_template", None)
    if known:
        return _keeping_white_space(known)

    from trl.chat_template_utils import add_response_schema  # slow to import

    with suppress(ValueError, KeyError):
        fields = add_response_schema(tokenizer).response_template["fields"]
        return _keeping_white_space(_with_text_around(fields["tool_calls"]))
    if "<tool_call>" in template and '"arguments"' in template.replace("\\", ""):
        return _with_text_around(_TAGGED)
    return None
