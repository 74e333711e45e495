"""Whether the reply arrives at the same number as the expected answer, whatever its working. It suits arithmetic."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer, most_answers
from webui.data.scorers.scorer import Scorer

_NUMBER = re.compile(
    r"(?:(?<![\dA-Za-z)])-)?"  # a minus sign, unless it subtracts, as in 10-3
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))"  # the whole part: 1,200 or 1200, or none, as in .5
    r"(?:\.\d+)?"
)
_FEW_CLASSES = 10
_RESULT_MARK = re.compile(r"####|\\boxed\{")


def final_number(text: str) -> Decimal | None:
    """Returns the first number after the last #### or \\boxed. Without such a mark, it is the text's last number."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    parts = _RESULT_MARK.split(text)
    numbers = _NUMBER.findall(parts[-1])
    if not numbers:
        return None
    is_marked = len(parts) > 1
    number = numbers[0] if is_marked else numbers[-1]
    return Decimal(number.replace(",", ""))


def _score(reply: str, row: Conversation) -> float:
    number = final_number(reply)
    return float(number is not None and number == final_number(expected_answer(row)))


def _states_a_number(answer: str) -> bool:
    if _RESULT_MARK.search(answer):
        return final_number(answer) is not None
    return _NUMBER.fullmatch(answer) is not None


def _are_numbered_classes(rows: Sequence[Conversation]) -> bool:
    """Whole numbers that repeat are labels if they are few, or if the questions have no numbers to reckon with."""
    answers = {expected_answer(row) for row in rows}
    if len(answers) > len(rows) / 2 or not all(answer.removeprefix("-").isdecimal() for answer in answers):
        return False
    with_numbers = sum(bool(_NUMBER.search(row.question_text)) for row in rows)
    return len(answers) <= _FEW_CLASSES or with_numbers < len(rows) / 2


def _suits(rows: Sequence[Conversation]) -> bool:
    return most_answers(rows, _states_a_number) and not _are_numbered_classes(rows)


SCORER = Scorer(name="final_number", score=_score, order=20, suits=_suits, priority=30)
