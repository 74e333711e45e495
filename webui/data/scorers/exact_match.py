"""Whether the reply is the expected answer, but for white space around them. It suits class labels."""

from webui.data.conversation import Conversation
from webui.data.scorers.answers import are_labels, expected_answer
from webui.data.scorers.scorer import Scorer


def _score(reply: str, row: Conversation) -> float:
    return float(reply.strip() == expected_answer(row))


def _is_lost(beginning: str, row: Conversation) -> bool:
    return not expected_answer(row).startswith(beginning.strip())


SCORER = Scorer(
    name="exact_match",
    score=_score,
    order=10,
    suits=are_labels,
    priority=20,
    is_always_reported=True,
    needs_exact_reply=True,
    has_one_right_wording=True,
    is_lost=_is_lost,
)
