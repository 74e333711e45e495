"""What several scorers need to know about the rows' expected answers."""

import re
import statistics
from collections.abc import Callable, Sequence

from webui.data.conversation import Conversation

CJK = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"  # the ranges of Chinese and Japanese characters
WORD = re.compile(rf"[{CJK}]|[^\W_{CJK}]+")  # these scripts have no spaces, so each character is a word

_MOST_ANSWERS = 0.8
_MAX_LABEL_CHARACTERS = 100
_MAX_MEDIAN_LABEL_WORDS = 4
_MIN_ROWS_PER_LABEL = 3


def expected_answer(row: Conversation) -> str:
    return row.messages[-1]["content"].strip()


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
