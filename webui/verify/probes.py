"""Which questions the reference asks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from webui.data.layouts import Conversation, Message
from webui.data.tokens import ChatFormat
from webui.verify.reference import GENERAL_QUESTIONS

PROBES = 8
_ROWS_CONSIDERED = 200
_CANDIDATES = 12
_LONG_PROMPT, _LONGEST_PROMPT = 256, 2048  # tokens


@dataclass(eq=False)
class Question:
    messages: list[Message]
    tools: list[Any] | None
    ids: list[int]
    answer_ids: list[int]  # the row's own answer; empty if there is none


def _question(chat: ChatFormat, row: Conversation) -> Question:
    if row.text:  # no question comes with it, so its beginning serves as one
        row = Conversation([{"role": "user", "content": row.text[:200]}])
    turn = next(iter(row.trained_turns()), len(row.messages))
    answer = "".join(each["content"] for each in row.messages[turn : turn + 1])
    return Question(
        row.messages[:turn], row.tools, chat.prompt_ids(row.messages[:turn], row.tools), chat.encode(answer)
    )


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
    """The shortest answer first and a long prompt last; between them, where tuned and base differ most."""
    asked = {tuple(each.ids): each for each in (_question(chat, row) for row in rows[:_ROWS_CONSIDERED])}
    fitting = [each for each in asked.values() if len(each.ids) < context - 1]
    general = (Conversation([{"role": "user", "content": text}]) for text in GENERAL_QUESTIONS)
    fitting = fitting or [_question(chat, row) for row in general]
    pool = [each for each in fitting if len(each.ids) <= _LONGEST_PROMPT] or [min(fitting, key=lambda q: len(q.ids))]

    first_with_answer = {tuple(each.answer_ids): each for each in reversed(pool)}
    repeats = {each: first_with_answer[tuple(each.answer_ids)] is not each for each in pool}
    candidates = sorted(pool, key=repeats.__getitem__)[:_CANDIDATES]
    gap = dict(zip(candidates, gaps(candidates), strict=True))
    ranked = sorted(candidates, key=lambda each: (repeats[each], -gap[each]))
    chosen = list(dict.fromkeys([min(pool, key=lambda q: len(q.answer_ids)), *ranked]))[: PROBES - 1]
    longest, wanted = max(pool, key=lambda q: len(q.ids)), min(_LONG_PROMPT, context // 2)
    long = longest if len(longest.ids) >= wanted else _lengthened(chat, pool, wanted)
    return list(dict.fromkeys([*chosen, long]))
