"""What the layouts share once they have a row's messages: the checks, and the columns that any row may have."""

from typing import Any

from webui.data.conversation import IMAGE_MARK, Conversation, Message
from webui.data.layouts import tags
from webui.data.layouts.cells import as_text, is_false, is_true
from webui.data.layouts.messages import read_cell, read_turn, without_weights
from webui.data.layouts.roles import Roles
from webui.data.layouts.tools import Tool, drop_null_padding, read_tools
from webui.data.records import BadRow
from webui.data.row import Row, parsed


def assemble(
    messages: list[Message],
    row: Row,
    roles: Roles,
    *,
    tools: list[Tool] | None = None,
    rejected: list[Message] | None = None,
    may_lack_answer: bool = False,
) -> Conversation:
    """Returns the messages as a conversation, with the row's system prompt, tools, images and preference.

    A layout passes `tools` or `rejected` if it keeps them elsewhere than in a column.
    """
    messages = _with_system_prompt(messages, row, roles)
    if rejected is None and (column := roles.claim(row, "rejected")):
        rejected = read_cell(row, column, "assistant")
    rejected = rejected or []
    answers = [message for message in messages + rejected if message["role"] == "assistant"]
    had_think_tags = [tags.take_reasoning(answer) for answer in answers]

    tools = _all_tools(messages + rejected, row, roles, tools or [])
    uses_tools = bool(tools) or any(message["role"] == "tool" for message in messages)
    if uses_tools and not roles.is_off("tools"):
        messages = tags.with_calls_and_results(messages, row)
        rejected = tags.with_calls_and_results(rejected, row)
    messages = _tidied(messages)
    rejected = _tidied(rejected)
    if may_lack_answer and messages and messages[-1]["role"] != "assistant":
        _check(messages)
        messages.append({"role": "assistant", "content": ""})
    else:
        messages = _up_to_last_answer(messages, row)
        _check(messages)
    _check_calls(messages + rejected, tools)
    worse_answer = _worse_answer(rejected, messages, row)

    if "reasoning_content" not in messages[-1] and (column := roles.claim(row, "reasoning")):
        messages[-1]["reasoning_content"] = as_text(row.take_column(column))
    _mask_greetings(messages)
    is_bad = _is_marked_bad(row, roles)
    if is_bad:
        messages[-1]["weight"] = 0
    images = _take_images(messages, row, roles)
    return Conversation(
        messages, tools or None, images=images, rejected=worse_answer, is_bad=is_bad, thinks_inline=any(had_think_tags)
    )


def _with_system_prompt(messages: list[Message], row: Row, roles: Roles) -> list[Message]:
    """Puts the row's system prompt first. If the messages have their own, the column stays unused."""
    if any(message["role"] == "system" and message["content"].strip() for message in messages[:1]):
        return messages
    column = roles.claim(row, "system")
    if column is None:
        return messages
    holder, key = row.holder_of(column)
    value = holder.values[key]
    if isinstance(value, dict) and "parts" in value:  # Gemini's, whose role means nothing
        instruction = holder.child_at(key)
        if instruction.peek("role") in ("system", "user", "model"):
            instruction.take("role")
        system = read_turn(holder.adopt({"parts": instruction.take("parts")}, key), default_role="system")
    else:
        system = read_cell(row, column, "system")
    return system + messages


def _all_tools(messages: list[Message], row: Row, roles: Roles, given: list[Tool]) -> list[Tool]:
    """Returns the tools from the row's column and from its system prompts, each once."""
    if roles.is_off("tools"):
        return []
    tools = list(given)
    if column := roles.claim(row, "tools"):
        tools += read_tools(*row.holder_of(column))
    for message in messages:
        if message["role"] == "system" and "<tools>" in message["content"]:
            listed = {tool["function"]["name"]: tool for tool in tools}
            for tool in tags.take_tools(message, row):
                if listed.setdefault(tool["function"]["name"], tool) != tool:
                    row.note("unused_data.tool_tags", tool)
                row.note("ui.data.tagged_tools")
            tools = list(listed.values())
    return tools


def _tidied(messages: list[Message]) -> list[Message]:
    """Returns the messages without empty system prompts, and with parallel calls in one turn.

    Some files write each call as a message. A model that learned those would stop after its first call.
    """
    tidied: list[Message] = []
    for message in messages:
        if message["role"] == "system" and not message["content"].strip():
            continue
        if "tool_calls" in message and tidied and tidied[-1]["role"] == "assistant":
            tidied[-1] = _joined(tidied[-1], message)
        else:
            tidied.append(message)
    return tidied


def _joined(first: Message, second: Message) -> Message:
    if first.get("weight") != second.get("weight"):
        raise BadRow("mixed_loss")
    joined = first | second
    joined["tool_calls"] = first.get("tool_calls", []) + second["tool_calls"]
    for key in ("content", "reasoning_content"):
        if first.get(key) and second.get(key):
            joined[key] = f"{first[key]}\n{second[key]}"
        elif first.get(key):
            joined[key] = first[key]
    return joined


def _up_to_last_answer(messages: list[Message], row: Row) -> list[Message]:
    end = len(messages)
    while end and messages[end - 1]["role"] != "assistant":
        end -= 1
    if trailing := [message["content"] for message in messages[end:] if message["content"].strip()]:
        row.note("unused_data.trailing", " ".join(trailing))
    return messages[:end]


def _check(messages: list[Message]) -> None:
    if not messages:
        raise BadRow("no_turn")
    for number, message in enumerate(messages, 1):
        may_be_empty = message["role"] == "tool" or "tool_calls" in message
        if not may_be_empty and not message["content"].strip():
            raise BadRow("empty_message", number=number)
    if not any(message["role"] == "user" for message in messages):
        raise BadRow("no_user")


def _check_calls(messages: list[Message], tools: list[Tool]) -> None:
    calls = [message["tool_calls"] for message in messages if "tool_calls" in message]
    if tools or calls:
        drop_null_padding(messages, tools)
        as_text([tools, calls])  # raises if either holds a broken character


def _worse_answer(rejected: list[Message], messages: list[Message], row: Row) -> Message | None:
    """Returns the last of the rejected messages, if it answers the same conversation as the better answer does."""
    if not rejected:
        return None
    *history, answer = without_weights(rejected)
    shared = without_weights(messages[-1 - len(history) : -1])
    if answer["role"] != "assistant" or history != shared or "images" in answer:
        differing = [message for message in [*history, answer] if message not in shared]
        row.note("unused_data.other_prompt", (differing or [answer])[0]["content"])
        return None
    if not history and len(messages) > 1 and messages[-2]["role"] == "tool":
        row.note("guessed_reading.after_tools", answer["content"])
    return answer


def _mask_greetings(messages: list[Message]) -> None:
    """Takes the loss off what the assistant says before the first question: it has no prompt to be learned from."""
    for message in messages:
        if message["role"] == "user":
            return
        if message["role"] == "assistant":
            message["weight"] = 0


def _is_marked_bad(row: Row, roles: Roles) -> bool:
    """Returns whether the row marks its answer as one to avoid, as KTO's data does."""
    for column in roles.columns_in(row, "rating"):
        rating = row.peek_column(column)
        if is_true(rating) or is_false(rating):
            row.use_as("rating", column)
            return is_false(row.take_column(column))
    return False


def _take_images(messages: list[Message], row: Row, roles: Roles) -> list[Any]:
    """Returns the images that were parts of the messages, or else those of the row's column. Each gets a mark."""
    images = []
    for message in messages:
        images += message.pop("images", ())
    if not images and (column := roles.claim(row, "images")):
        value = row.take_column(column)
        if isinstance(value, str) and value.startswith("["):
            value = parsed(value, "images")
        images = value if isinstance(value, list) else [value]
    if images:
        _place_image_marks(messages, len(images))
    return images


def _place_image_marks(messages: list[Message], count: int) -> None:
    """Checks the marks that the messages have. If they have none, the images go before the first question."""
    if any(IMAGE_MARK in message["content"] for message in messages if message["role"] in ("assistant", "system")):
        raise BadRow("image_place")
    marks = sum(message["content"].count(IMAGE_MARK) for message in messages)
    if marks == 0:
        question = next(message for message in messages if message["role"] == "user")
        question["content"] = IMAGE_MARK * count + question["content"]
    elif marks != count:
        raise BadRow("image_marks", marks=marks, count=count)
