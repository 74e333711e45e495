"""chrF: the F-score of character n-grams. It needs no word boundaries, so it suits Chinese and Japanese text."""

import re
from collections.abc import Sequence

from webui.data.conversation import Conversation
from webui.data.scorers.answers import CJK, expected_answer, most_answers
from webui.data.scorers.scorer import Scorer


def chrf(reply: str, answer: str) -> float:
    from sacrebleu import sentence_chrf  # slow to import

    return sentence_chrf(reply, [answer]).score / 100


def _score(reply: str, row: Conversation) -> float:
    return chrf(reply, expected_answer(row))


def _has_cjk(answer: str) -> bool:
    return re.search(f"[{CJK}]", answer) is not None


def _suits(rows: Sequence[Conversation]) -> bool:
    return most_answers(rows, _has_cjk)


SCORER = Scorer(name="chrf", score=_score, order=50, suits=_suits, priority=10, is_always_reported=True)
