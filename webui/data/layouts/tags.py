"""Reasoning, tools, calls and results that a file writes inside its text, between one model's tags.

Each becomes the field that it stands for. The template of the model in training then writes it once, in its own way.
"""

import re

from webui.data.conversation import Message
from webui.data.layouts.cells import as_text
from webui.data.layouts.tools import Tool, are_calls, read_call, read_tools
from webui.data.records import BadRow
from webui.data.row import Row, structure_in
from webui.data.tokenize.thinking import THINK

_TAGGED = "<{0}>((?:(?!<{0}>).)*?)</{0}>"  # an opening tag that is never closed is passed over
_TOOLS = re.compile(_TAGGED.format("tools"), re.S)
_CALL = re.compile(_TAGGED.format("tool_call"), re.S)
_RESPONSE = re.compile(_TAGGED.format("tool_response"), re.S)
_ANY_TOOL_TAG = re.compile(r"</?(tools|tool_call|tool_response)>")
_SENTENCE = re.compile(r".+?(?:[.。:：](?=\s|$)|$)\s*", re.M)


def take_reasoning(message: Message) -> bool:
    """Moves an answer's leading <think> block into its reasoning. Returns whether there was any."""
    before, closing, answer = message["content"].partition(THINK.close)
    before = before.lstrip()
    # R1's prompt has the opening tag, so its replies have only the closing one, at the end of a line.
    was_opened_by_prompt = THINK.open not in before and answer.startswith("\n")
    if not closing or not (before.startswith(THINK.open) or was_opened_by_prompt):
        return False
    message["content"] = answer.lstrip()
    reasoning = before.removeprefix(THINK.open).strip()
    if reasoning and reasoning != message.get("reasoning_content", "").strip():
        message["reasoning_content"] = "\n".join(filter(None, [message.get("reasoning_content"), reasoning]))
    return bool(reasoning)


def take_tools(system: Message, row: Row) -> list[Tool]:
    """Returns the tools that a system prompt lists as Hermes does. They leave it, with the sentences on tags."""
    listed = [listing.strip() for listing in _TOOLS.findall(system["content"])]
    tools = []
    for listing in listed:
        definitions = structure_in(listing)
        if isinstance(definitions, str):  # Qwen writes one definition on each line
            definitions = [structure_in(line) for line in listing.splitlines()]
        if isinstance(definitions, dict) or (definitions and all(isinstance(item, dict) for item in definitions)):
            tools += read_tools(row.adopt({"tools": definitions}, "<system>"), "tools")
    if not tools:
        return []

    def without_content(block: re.Match[str]) -> str:
        return "" if block[1].strip().startswith(("[", "{")) else block[0]

    examples = [example for example in _CALL.findall(system["content"]) if example.strip()]
    rest = _CALL.sub(without_content, _TOOLS.sub(without_content, system["content"]))
    sentences = _SENTENCE.findall(rest)
    about_tags = [sentence for sentence in sentences if _ANY_TOOL_TAG.search(sentence)]
    if about_tags or examples:
        row.note("unused_data.tool_tags", "".join(about_tags + examples))
    system["content"] = "".join(sentence for sentence in sentences if sentence not in about_tags).strip()
    return tools


def with_calls_and_results(messages: list[Message], row: Row) -> list[Message]:
    """Returns the messages with their <tool_call> and <tool_response> blocks as calls and as tool messages."""
    converted = []
    for message in messages:
        if message["role"] == "assistant" and "<tool_call>" in message["content"]:
            converted.append(_with_calls(message, row))
        elif message["role"] in ("tool", "user") and message["content"].lstrip().startswith("<tool_response>"):
            converted += _results(message)
        else:
            converted.append(message)
    return converted


def _with_calls(message: Message, row: Row) -> Message:
    blocks = [block.strip() for block in _CALL.findall(message["content"])]
    text = _CALL.sub("", message["content"]).strip()
    if "<tool_call>" in text or not all(map(are_calls, blocks)):
        raise BadRow("nested", column="<tool_call>")
    calls = list(message.get("tool_calls", ()))
    for block in blocks:
        calls += map(read_call, row.adopt({"tool_call": block}, "<assistant>").children("tool_call"))
    return message | {"content": text, "tool_calls": calls}


def _results(message: Message) -> list[Message]:
    results = [
        message | {"role": "tool"} | _unwrapped(block.strip()) for block in _RESPONSE.findall(message["content"])
    ]
    rest = _RESPONSE.sub("", message["content"]).strip()
    if "<tool_response>" in rest:
        raise BadRow("nested", column="<tool_response>")
    if rest:
        results.append(message | {"content": rest})
    return results


def _unwrapped(block: str) -> Message:
    """Hermes wraps a result as {"name": ..., "content": ...}."""
    wrapper = structure_in(block)
    if isinstance(wrapper, dict) and "content" in wrapper and wrapper.keys() <= {"name", "content", "tool_call_id"}:
        return {key: as_text(value) for key, value in wrapper.items()}
    return {"content": block}
