"""Which questions the reference asks."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from webui.data import images
from webui.data.layouts import IMAGE_MARK, Conversation, Message
from webui.data.tokens import ChatFormat, Inputs
from webui.verify.reference import GENERAL_QUESTIONS, IMAGE_QUESTION

PROBES = 8
_ROWS_CONSIDERED = 200
_CANDIDATES = 12
_PICTURED, _PICTURE_BYTES = 3, 8 * 2**20  # a reference holds its images, and a request must carry one
_LONG_PROMPT, _LONGEST_PROMPT = 256, 2048  # tokens


@dataclass(eq=False)
class Question:
    messages: list[Message]
    tools: list[Any] | None
    ids: list[int]
    answer_ids: list[int]  # the row's own answer, after its reasoning; empty if there is none
    images: Inputs | None = None


def _question(chat: ChatFormat, row: Conversation) -> Question:
    if row.text:  # no question comes with it, so its beginning serves as one
        row = Conversation([{"role": "user", "content": row.text[:200]}])
    turn = next(iter(row.trained_turns()), len(row.messages) - row.is_bad)
    answered = row.messages[turn] if turn < len(row.messages) else {"content": ""}
    reasoning = answered.get("reasoning_content", "") if chat.writes_reasoning else ""
    answer = reasoning + answered["content"]
    messages = row.turns(lambda each: images.data_url(images.read_bytes(each)))[:turn]
    ids, inputs = chat.prompt(messages, row.tools)
    return Question(messages, row.tools, ids, chat.encode(answer), inputs)


def _pictured(chat: ChatFormat, rows: list[Conversation], context: int) -> list[Question]:
    """A few with different answers. A model that sees gets one even if its rows have none."""
    small = (
        row for row in rows if row.images and sum(len(images.read_bytes(each)) for each in row.images) < _PICTURE_BYTES
    )
    found = list({row.messages[-1]["content"]: row for row in islice(small, 24)}.values())[:_PICTURED]
    if chat.processor and not found:
        found = [Conversation([{"role": "user", "content": IMAGE_MARK + IMAGE_QUESTION}], images=[images.drawn()])]
    return [each for each in (_question(chat, row) for row in found) if len(each.ids) < context - 1]


def _lengthened(chat: ChatFormat, pool: list[Question], tokens: int) -> Question:
    """Many questions in one. A wrong position encoding hardly shows in a short prompt."""
    *history, last = pool[0].messages
    long = pool[0]
    for number in range(tokens):
        last = last | {"content": f"{pool[number % len(pool)].messages[-1]['content'][:200]}\n{last['content']}"}
        longer = _question(chat, Conversation([*history, last], long.tools))
        if len(longer.ids) > tokens:
            break
        long = longer
    return long


def choose(
    chat: ChatFormat, rows: list[Conversation], context: int, gaps: Callable[[list[Question]], list[float]]
) -> list[Question]:
    """Images and the shortest answer first, and a long prompt last; between them, where tuned and base differ most."""
    asked = {
        tuple(each.ids): each for each in (_question(chat, row) for row in rows[:_ROWS_CONSIDERED] if not row.images)
    }
    fitting = [each for each in asked.values() if len(each.ids) < context - 1]
    general = (Conversation([{"role": "user", "content": text}]) for text in GENERAL_QUESTIONS)
    fitting = fitting or [_question(chat, row) for row in general]
    pool = [each for each in fitting if len(each.ids) <= _LONGEST_PROMPT] or [min(fitting, key=lambda q: len(q.ids))]

    first_with_answer = {tuple(each.answer_ids): each for each in reversed(pool)}
    repeats = {each: first_with_answer[tuple(each.answer_ids)] is not each for each in pool}
    candidates = sorted(pool, key=repeats.__getitem__)[:_CANDIDATES]
    gap = dict(zip(candidates, gaps(candidates), strict=True))
    ranked = sorted(candidates, key=lambda each: (repeats[each], -gap[each]))
    pictured = _pictured(chat, rows, context)
    chosen = list(dict.fromkeys([*pictured[:2], min(pool, key=lambda q: len(q.answer_ids)), *pictured, *ranked]))[
        : PROBES - 1
    ]
    longest, wanted = max(pool, key=lambda q: len(q.ids)), min(_LONG_PROMPT, context // 2)
    long = longest if len(longest.ids) >= wanted else _lengthened(chat, pool, wanted)
    return list(dict.fromkeys([*chosen, long]))
