"""Which questions the reference asks."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

from webui.data import images
from webui.data.conversation import IMAGE_MARK, Conversation, Message
from webui.data.tokens import ChatFormat, Inputs
from webui.verify.reference import GENERAL_QUESTIONS, IMAGE_QUESTION

PROBES = 8
_ROWS_CONSIDERED = 200
_CANDIDATES = 12  # questions on which the tuned model and the base are compared, to choose among them
_EXCERPT_CHARACTERS = 200

# A reference holds its images, and a request must carry them, so they are few and small.
_IMAGE_QUESTIONS = 3
_LEADING_IMAGE_QUESTIONS = 2
_IMAGE_ROWS_CONSIDERED = 24
_MOST_IMAGE_BYTES = 8 * 2**20  # in one row

_LONG_PROMPT_TOKENS = 256
_MOST_PROMPT_TOKENS = 2048


@dataclass(eq=False)
class Question:
    messages: list[Message]
    tools: list[Any] | None
    ids: list[int]  # of the prompt
    answer_ids: list[int]  # the row's own answer, after its reasoning; empty if there is none
    images: Inputs | None = None


# Returns, for each question, how differently the tuned model and the base answer it.
Gaps = Callable[[list[Question]], list[float]]


def choose(chat: ChatFormat, rows: list[Conversation], context: int, gaps: Gaps) -> list[Question]:
    """Returns the questions for a reference.

    Images and the shortest answer come first, and a long prompt last. Between them are the questions on which the tuned
    model and the base differ most.
    """
    pool = _text_questions(chat, rows, context)
    ranked = _most_telling(pool, gaps)
    with_images = _image_questions(chat, rows, context)
    shortest_answer = min(pool, key=lambda question: len(question.answer_ids))
    preferred = _distinct([*with_images[:_LEADING_IMAGE_QUESTIONS], shortest_answer, *with_images, *ranked])
    long = _long_question(chat, pool, min(_LONG_PROMPT_TOKENS, context // 2))
    return _distinct([*preferred[: PROBES - 1], long])


def _distinct(questions: list[Question]) -> list[Question]:
    return list(dict.fromkeys(questions))


def _prompt_length(question: Question) -> int:
    return len(question.ids)


def _leaves_room(question: Question, context: int) -> bool:
    return len(question.ids) < context - 1


def _asking(text: str) -> Conversation:
    return Conversation([{"role": "user", "content": text}])


def _question(chat: ChatFormat, row: Conversation) -> Question:
    """Returns the row up to its first trained turn."""
    if row.text:  # no question comes with it, so its beginning serves as one
        row = _asking(row.text[:_EXCERPT_CHARACTERS])
    untrained_end = len(row.messages) - 1 if row.is_bad else len(row.messages)
    turn = next(iter(row.trained_turns()), untrained_end)
    answer = row.messages[turn] if turn < len(row.messages) else {"content": ""}
    reasoning = answer.get("reasoning_content", "") if chat.learns_reasoning(row) else ""
    answer_text = reasoning + answer["content"]
    messages = row.turns(lambda image: images.data_url(images.read_bytes(image)))[:turn]
    ids, inputs = chat.prompt(messages, row.tools)
    return Question(messages, row.tools, ids, chat.encode(answer_text), inputs)


def _text_questions(chat: ChatFormat, rows: list[Conversation], context: int) -> list[Question]:
    """Returns the rows' distinct questions that are not too long. There is always at least one."""
    by_prompt = {}
    for row in rows[:_ROWS_CONSIDERED]:
        if not row.images:
            question = _question(chat, row)
            by_prompt[tuple(question.ids)] = question
    fitting = [question for question in by_prompt.values() if _leaves_room(question, context)]
    if not fitting:
        fitting = [_question(chat, _asking(text)) for text in GENERAL_QUESTIONS]
    short_enough = [question for question in fitting if len(question.ids) <= _MOST_PROMPT_TOKENS]
    return short_enough or [min(fitting, key=_prompt_length)]


def _most_telling(pool: list[Question], gaps: Gaps) -> list[Question]:
    """Returns some questions by falling gap, but with those last whose answer an earlier question has too."""
    first_with_answer = {tuple(question.answer_ids): question for question in reversed(pool)}

    def repeats_an_answer(question: Question) -> bool:
        return first_with_answer[tuple(question.answer_ids)] is not question

    candidates = sorted(pool, key=repeats_an_answer)[:_CANDIDATES]
    gap_of = dict(zip(candidates, gaps(candidates), strict=True))
    return sorted(candidates, key=lambda question: (repeats_an_answer(question), -gap_of[question]))


def _image_bytes(row: Conversation) -> int:
    return sum(len(images.read_bytes(image)) for image in row.images)


def _image_questions(chat: ChatFormat, rows: list[Conversation], context: int) -> list[Question]:
    """Returns a few with different answers. A model that takes images gets one even if its rows have none."""
    small_rows = (row for row in rows if row.images and _image_bytes(row) < _MOST_IMAGE_BYTES)
    by_answer = {row.messages[-1]["content"]: row for row in islice(small_rows, _IMAGE_ROWS_CONSIDERED)}
    chosen = list(by_answer.values())[:_IMAGE_QUESTIONS]
    if chat.processor and not chosen:
        chosen = [
            Conversation([{"role": "user", "content": IMAGE_MARK + IMAGE_QUESTION}], images=[images.sample_image()])
        ]
    questions = [_question(chat, row) for row in chosen]
    return [question for question in questions if _leaves_room(question, context)]


def _long_question(chat: ChatFormat, pool: list[Question], tokens: int) -> Question:
    """Returns the longest question, or many joined into one if that has fewer than so many tokens.

    A wrong position encoding hardly shows in a short prompt.
    """
    longest = max(pool, key=_prompt_length)
    if len(longest.ids) >= tokens:
        return longest
    joined = pool[0]
    *history, last_message = joined.messages
    for question in islice(cycle(pool), tokens):
        excerpt = question.messages[-1]["content"][:_EXCERPT_CHARACTERS]
        last_message = last_message | {"content": f"{excerpt}\n{last_message['content']}"}
        longer = _question(chat, Conversation([*history, last_message], joined.tools))
        if len(longer.ids) > tokens:
            break
        joined = longer
    return joined
