"""How many tokens a teacher will be sent, guessed before it is reached."""

from collections.abc import Iterable

from webui.data.conversation import Conversation
from webui.kinds.generate.spec import GenerateSpec

_BYTES_PER_TOKEN = 3.5
_OWN_TOKENS = 40  # the template, and Tuneproof's part of the instruction


def prompt_tokens(spec: GenerateSpec, rows: Iterable[Conversation]) -> int:
    instruction_bytes = sum(len(text.encode()) for text in (spec.instruction, spec.labels, spec.json_schema) if text)
    total = 0.0
    for row in rows:
        row_bytes = sum(len(message["content"].encode()) for message in row.messages[:-1])
        total += (instruction_bytes + row_bytes) / _BYTES_PER_TOKEN + _OWN_TOKENS
    return round(total)
