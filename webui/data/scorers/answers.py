"""What several scorers need to know about the rows' expected answers."""

import json
import re
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from webui.data.conversation import Conversation, plain_call

CJK = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"  # the ranges of Chinese and Japanese characters
WORD = re.compile(rf"[{CJK}]|[^\W_{CJK}]+")  # these scripts have no spaces, so each character is a word

_MOST_ANSWERS = 0.8
_MAX_LABEL_CHARACTERS = 100
_MAX_MEDIAN_LABEL_WORDS = 4
_MIN_ROWS_PER_LABEL = 3
CALL_MARK = "⚙ "  # begins the line that stands for a tool call

_SPARE_TOKENS_IF_EXACT = 8
_SPARE_TOKENS = 64
_WORKING_TOKENS = 256  # where the answer is a bare number, the model may show its working first


def answer_text(text: str, calls: Sequence[dict[str, Any]] = ()) -> str:
    """Returns a reply or an answer as scorers take it: its text, and then a line for each of its tool calls."""
    lines = [text.strip()]
    for call in map(plain_call, calls):
        lines.append(f"{CALL_MARK}{call['name']} {json.dumps(call['arguments'], ensure_ascii=False, sort_keys=True)}")
    return "\n".join(lines).strip()


def split_calls(answer: str) -> tuple[str, list[dict[str, Any]]]:
    """Undoes `answer_text`. Returns the text, and each call's name and arguments."""
    text_lines = []
    calls = []
    for line in answer.split("\n"):
        if not line.startswith(CALL_MARK):
            text_lines.append(line)
            continue
        arguments: Any
        name, _, arguments = line.removeprefix(CALL_MARK).partition(" ")
        with suppress(ValueError):
            arguments = json.loads(arguments)
        calls.append({"name": name, "arguments": arguments})
    return "\n".join(text_lines), calls


def expected_answer(row: Conversation) -> str:
    answer = row.messages[-1]
    return answer_text(answer["content"], answer.get("tool_calls", ()))


def reply_limit(answer: str, answer_tokens: int, needs_exact_reply: bool) -> int:
    """Returns how many tokens a reply may have. Unless it must match exactly, it gets room to use other words."""
    if needs_exact_reply and CALL_MARK not in answer:  # a template writes a call at greater length
        return answer_tokens + _SPARE_TOKENS_IF_EXACT
    limit = 2 * answer_tokens + _SPARE_TOKENS
    return max(limit, _WORKING_TOKENS) if answer.isdigit() else limit


def most_answers(rows: Sequence[Conversation], test: Callable[[str], bool]) -> bool:
    """Returns whether so many of the answers pass the test that the rest can be taken for exceptions."""
    passing = [row for row in rows if test(expected_answer(row))]
    return len(passing) >= _MOST_ANSWERS * len(rows)


def are_labels(rows: Sequence[Conversation]) -> bool:
    """Returns whether the answers look like class labels: none is long, and they repeat or have only a few words."""
    answers = [expected_answer(row) for row in rows]
    if max(map(len, answers)) > _MAX_LABEL_CHARACTERS:
        return False
    word_counts = [len(WORD.findall(answer.replace("_", ""))) for answer in answers]  # card_arrival is one word
    have_few_words = statistics.median(word_counts) <= _MAX_MEDIAN_LABEL_WORDS
    are_repeated = len(set(answers)) <= len(answers) / _MIN_ROWS_PER_LABEL
    return have_few_words or are_repeated
