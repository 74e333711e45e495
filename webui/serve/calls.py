"""Tool calls in OpenAI's form."""

import json
import uuid
from typing import Any


def as_call(found: dict[str, Any]) -> dict[str, Any]:
    function = found.get("function", found)
    arguments = json.dumps(function.get("arguments", function.get("parameters")) or {}, ensure_ascii=False)
    named = {"name": str(function["name"]), "arguments": arguments}
    return {"id": uuid.uuid4().hex[:9], "type": "function", "function": named}  # Mistral's templates want nine letters


class ForcedCall:
    """For a reply that was held to one call's JSON. vLLM and llama.cpp don't hold an unwilling model to a call."""

    def __init__(self) -> None:
        self._text = ""

    def add(self, text: str, last: bool) -> tuple[str, str, list[dict[str, Any]]]:
        self._text += text
        if not last:
            return "", "", []
        try:
            return "", "", [as_call(json.loads(self._text))]
        except ValueError:  # cut short by the length limit
            return "", self._text, []
