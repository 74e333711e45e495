"""How each family writes a tool call, as the response templates that transformers' parser reads."""

from contextlib import suppress
from typing import Any

Json = dict[str, Any]
_NAMED = {"content": "json", "transform": {"name": "{name}", "arguments": "{content}"}}

# gpt-oss names the function after the channel, and its template before it.
_HARMONY = _NAMED | {
    "open_pattern": r"(?:<\|end\|>)?(?:<\|start\|>assistant)?(?:<\|channel\|>\w+)?\s*to=functions\.(?P<name>[\w.-]+)"
    r"(?:<\|channel\|>|<\|constrain\|>|[\w ])*<\|message\|>",
    "close": "<|call|>",
}
# Llama's call has no tags: it is the whole reply.
_LLAMA = _NAMED | {
    "open_pattern": r'^\s*(?:<\|python_tag\|>)?\s*\{\s*(?:"type":\s*"function",\s*)?"name":\s*"(?P<name>[^"]+)",\s*'
    r'"(?:parameters|arguments)":',
    "close_pattern": r"\}\s*\Z",
}
_MISTRAL = _NAMED | {
    "open_pattern": r"\[TOOL_CALLS\](?P<name>[\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]",
    "close_pattern": r"(?=\[TOOL_CALLS\])",
}
_MISTRAL_LIST = {"open": "[TOOL_CALLS]", "content": "json"}  # up to Mistral Small 3.1
_LIST = {"open": "<|tool_call|>", "close": "<|/tool_call|>", "content": "json"}  # Phi-4-mini and Granite 3
_TAGGED = {"open": "<tool_call>", "close": "</tool_call>", "content": "json"}  # the commonest form
# What a chat template writes, and the form that it stands for. The first match wins.
_BY_SIGN: dict[str, Json] = {
    "<|channel|>": _HARMONY,
    "[ARGS]": _MISTRAL,
    "[TOOL_CALLS]": _MISTRAL_LIST,
    "<|tool_call|>": _LIST,
    "<|start_header_id|>ipython": _LLAMA,
}


def _with_text_around(calls: Json) -> Json:
    fields = {"tool_calls": calls | {"repeats": True}, "content": {"content": "text"}}
    return {"start_anchor": "assistant", "fields": fields}  # the anchor is required, and no prompt is searched for it


def by_sign(template: str) -> Json | None:
    """For the families whose calls TRL can't read, or reads only as their template writes them."""
    return next((_with_text_around(calls) for sign, calls in _BY_SIGN.items() if sign in template), None)


def response_template(tokenizer: Any) -> Json | None:
    """None if this model's calls can't be read."""
    template = str(tokenizer.chat_template)
    if known := by_sign(template) or getattr(tokenizer, "response_template", None):
        return known
    from trl.chat_template_utils import add_response_schema  # slow to import

    with suppress(ValueError, KeyError):
        return _with_text_around(add_response_schema(tokenizer).response_template["fields"]["tool_calls"])
    if "<tool_call>" in template and '"arguments"' in template.replace("\\", ""):
        return _with_text_around(_TAGGED)
    return None
