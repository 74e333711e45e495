"""Whether the reply's result equals the expected one mathematically, as 1/2 does 0.5. Math-Verify decides."""

from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.scorer import Scorer


def _score(reply: str, row: Conversation) -> float:
    from math_verify import parse, verify  # it is optional

    _, _, answer = expected_answer(row).rpartition("####")
    is_bare_latex = "\\" in answer and not any(mark in answer for mark in ("$", "\\boxed", "\\(", "\\["))
    expected = (parse(f"${answer}$") if is_bare_latex else None) or parse(answer) or parse(f"${answer}$")
    return float(verify(expected, parse(reply)))


SCORER = Scorer(name="math", score=_score, order=25, module="math_verify")
