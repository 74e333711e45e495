"""Whether the reply is a JSON object or list. Its content is not compared with the expected answer."""

import json
from collections.abc import Sequence
from typing import NoReturn

from webui.data.conversation import Conversation
from webui.data.scorers.answers import most_answers
from webui.data.scorers.scorer import Scorer


def _refuse_constant(constant: str) -> NoReturn:
    """Refuses NaN and Infinity, which Python's parser takes and a strict one does not."""
    raise ValueError(constant)


def _without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Parsers differ in which of two values they keep, so such a reply has no one meaning."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def is_json(text: str) -> bool:
    try:
        value = json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=_without_repeated_keys)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict | list)


def _score(reply: str, row: Conversation) -> float:
    return float(is_json(reply))


def cannot_become_json(beginning: str, row: Conversation) -> bool:
    return beginning.lstrip()[:1] not in ("", "{", "[")


def _suits(rows: Sequence[Conversation]) -> bool:
    return most_answers(rows, is_json)


SCORER = Scorer(
    name="valid_json", needs_answer=False, score=_score, order=30, suits=_suits, priority=40, is_lost=cannot_become_json
)
