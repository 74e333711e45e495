"""Tool calls out of a reply's text, as it arrives. Each family writes them in its own way."""

from contextlib import suppress
from typing import Any

from webui.serve.calls import as_call
from webui.serve.http import ApiError

# For a template that TRL does not know by heart, but that writes the commonest form.
_TAGGED_JSON = {
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "reasoning_content": {"open": "<think>", "close": "</think>", "content": "text"},
        "tool_calls": {"open": "<tool_call>", "close": "</tool_call>", "repeats": True, "content": "json"},
        "content": {"content": "text"},
    },
}


def _response_template(tokenizer: Any) -> Any:
    if getattr(tokenizer, "response_template", None) is None:
        from trl.chat_template_utils import add_response_schema

        with suppress(ValueError):
            add_response_schema(tokenizer)
    if known := getattr(tokenizer, "response_template", None):
        return known
    if "<tool_call>" in tokenizer.chat_template and '"arguments"' in tokenizer.chat_template.replace("\\", ""):
        return _TAGGED_JSON
    message = "The built-in engine can't read this model's tool calls. Use tool_choice \"required\", or vLLM."
    raise ApiError(400, message, "unsupported_parameter", "tools")


class CallReader:
    def __init__(self, tokenizer: Any, prompt: list[int], tools: list[Any]) -> None:
        self._parser = tokenizer.get_response_parser(
            _response_template(tokenizer), prefix=tokenizer.decode(prompt), tools=tools
        )
        self._unsent = ""  # since the last piece that was understood
        self._is_lost = False

    def add(self, text: str, last: bool) -> tuple[str, str, list[dict[str, Any]]]:
        """More reasoning, more answer, and the calls that are now whole. A malformed call is passed on as text."""
        if self._is_lost:
            return "", text, []
        self._unsent += text
        said, calls = {"reasoning_content": "", "content": ""}, list[dict[str, Any]]()
        try:
            for each in self._parser.feed(text) + (self._parser.finalize()[1] if last else []):
                field = "reasoning_content" if each["field"] in ("thinking", "reasoning") else each["field"]
                if each["type"] == "region_chunk" and field in said:
                    said[field] += each["text"]
                elif each["type"] == "region_close" and field == "tool_calls":
                    calls += map(as_call, each["value"] if isinstance(each["value"], list) else [each["value"]])
        except (ValueError, LookupError, TypeError, AttributeError):
            self._is_lost = True
            return "", self._unsent, []
        if calls or any(said.values()):
            self._unsent = ""
        return said["reasoning_content"], said["content"], calls
