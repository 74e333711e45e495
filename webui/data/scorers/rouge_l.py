"""ROUGE-L: the F-measure of the longest common subsequence of words. It is suggested where nothing else suits."""

import unicodedata

from webui.data.conversation import Conversation
from webui.data.scorers.answers import WORD, expected_answer
from webui.data.scorers.scorer import Scorer


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _common_subsequence_length(first: list[str], second: list[str]) -> int:
    """Returns the length of the longest common subsequence, by the bit-parallel method.

    One integer holds a whole row of the usual table, with a bit for each word of `second`. A bit is 0 where the length
    grows by one. That spares long texts a quadratic loop in Python.
    """
    positions: dict[str, int] = {}
    for index, word in enumerate(second):
        positions[word] = positions.get(word, 0) | (1 << index)
    all_ones = (1 << len(second)) - 1
    table_row = all_ones
    for word in first:
        matches = table_row & positions.get(word, 0)
        table_row = ((table_row + matches) | (table_row - matches)) & all_ones
    return len(second) - table_row.bit_count()


def rouge_l(reply: str, answer: str) -> float:
    reply_words = _words(reply)
    answer_words = _words(answer)
    if not reply_words and not answer_words:
        return float(reply == answer)
    common = _common_subsequence_length(reply_words, answer_words)
    return 2 * common / (len(reply_words) + len(answer_words))


def _score(reply: str, row: Conversation) -> float:
    return rouge_l(reply, expected_answer(row))


SCORER = Scorer(name="rouge_l", score=_score, order=40, suits=lambda rows: True, priority=0, is_always_reported=True)
