"""What the layouts share once they have a row's messages: the checks, and the columns that any row may have."""

from typing import Any

from webui.data import columns
from webui.data.conversation import IMAGE_MARK, Conversation, Message
from webui.data.layouts.cells import as_nested, as_text, first_filled, is_false
from webui.data.layouts.layout import FindImage, Row
from webui.data.layouts.messages import read_cell
from webui.data.layouts.tools import read_tools
from webui.data.records import BadRow


def assemble(messages: list[Message], row: Row, find_image: FindImage, answer_key: str = "") -> Conversation:
    """Returns the messages as a conversation, with the row's system prompt, tools, images and preference.

    `answer_key` is the column that the answer came from, if it has one. That column is given no second meaning.
    """
    messages = _trimmed(messages)
    _check(messages)
    _mask_greetings(messages)
    is_bad = _is_marked_bad(row, answer_key)
    if is_bad:
        messages[-1]["weight"] = 0
    system = _system_prompt(row)
    tools = read_tools(row, messages)
    images = _take_images(row, messages)
    conversation = Conversation(
        messages,
        tools or None,
        images=[find_image(image) for image in images],
        rejected=_rejected_answer(row, answer_key),
        is_bad=is_bad,
    )
    return conversation.with_system(system)


def _trimmed(messages: list[Message]) -> list[Message]:
    """Returns the messages without empty system prompts, and without whatever follows the last answer."""
    kept = [message for message in messages if message["role"] != "system" or message["content"].strip()]
    while kept and kept[-1]["role"] != "assistant":
        kept.pop()
    return kept


def _check(messages: list[Message]) -> None:
    if not messages:
        raise BadRow("no_turn")
    for number, message in enumerate(messages, 1):
        may_be_empty = message["role"] == "tool" or "tool_calls" in message
        if not may_be_empty and not message["content"].strip():
            raise BadRow("empty_message", number=number)
    if not any(message["role"] == "user" for message in messages):
        raise BadRow("no_user")


def _mask_greetings(messages: list[Message]) -> None:
    """Takes the loss off what the assistant says before the first question: it has no prompt to be learned from."""
    for message in messages:
        if message["role"] == "user":
            return
        if message["role"] == "assistant":
            message["weight"] = 0


def _is_marked_bad(row: Row, answer_key: str) -> bool:
    """Returns whether the row marks its answer as one to avoid, as KTO's data does."""
    if "kto_tag" in row:
        return is_false(row["kto_tag"])
    # In other tables, "label" is as likely to be a class.
    return answer_key in ("", "completion") and is_false(row.get("label"))


def _system_prompt(row: Row) -> str | None:
    column = first_filled(row, columns.SYSTEM)
    if column is None:
        return None
    system = as_text(row[column])
    return system if system.strip() else None


def _rejected_answer(row: Row, answer_key: str) -> Message | None:
    column = first_filled(row, columns.REJECTED)
    if column is None or answer_key in columns.REJECTED:
        return None
    last = read_cell(row[column], "assistant")[-1]
    return last if last["role"] == "assistant" else None


def _take_images(row: Row, messages: list[Message]) -> list[Any]:
    """Returns the images that were parts of the messages, or else those of the row's column. Each gets a mark."""
    in_column = _images_in_column(row)
    in_messages = []
    for message in messages:
        in_messages += message.pop("images", ())
    images = in_messages or in_column
    if images:
        _place_image_marks(messages, len(images))
    return images


def _images_in_column(row: Row) -> list[Any]:
    column = first_filled(row, columns.IMAGES)
    if column is None:
        return []
    value = row[column]
    if isinstance(value, str) and value.startswith("["):
        value = as_nested(value, "images")
    return value if isinstance(value, list) else [value]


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
