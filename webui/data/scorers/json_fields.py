"""The share of the answer's leaf values that the reply has right, at the same place. It suits extraction."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer, most_answers
from webui.data.scorers.scorer import Scorer
from webui.data.scorers.valid_json import cannot_become_json, is_json

Place = tuple[str | int, ...]


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yields each plain value with the keys and indices that lead to it. An empty list or object is a leaf too."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, (*place, key))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*place, index))
    else:
        yield place, value


def right_leaves(got: Any, wanted: Any) -> dict[Place, bool]:
    """Returns whether each of the wanted leaves is there. 1 equals 1.0, but neither "1" nor true."""
    given = dict(leaves(got))
    return {
        place: place in given and given[place] == value and isinstance(given[place], bool) == isinstance(value, bool)
        for place, value in leaves(wanted)
    }


def by_field(results: dict[Place, bool]) -> dict[str, float]:
    """Returns the share that is right of each field, such as `items[].price`. A list's items count as one field."""
    grouped: dict[str, list[bool]] = {}
    for place, is_right in results.items():
        name = "".join("[]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")
        grouped.setdefault(name, []).append(is_right)
    return {name: sum(group) / len(group) for name, group in grouped.items()}


def _results(reply: str, row: Conversation) -> dict[Place, bool]:
    answer = expected_answer(row)
    if not is_json(answer):
        return {(): reply.strip() == answer}
    wanted = json.loads(answer)
    if not is_json(reply):
        return {place: False for place, _ in leaves(wanted)}
    return right_leaves(json.loads(reply), wanted)


def _score(reply: str, row: Conversation) -> float:
    results = _results(reply, row)
    return sum(results.values()) / len(results)


def _parts(reply: str, row: Conversation) -> dict[str, float]:
    return {name: share for name, share in by_field(_results(reply, row)).items() if name}


def _is_lost(beginning: str, row: Conversation) -> bool:
    return is_json(expected_answer(row)) and cannot_become_json(beginning, row)


def _suits(rows: Sequence[Conversation]) -> bool:
    return most_answers(rows, is_json)


SCORER = Scorer(
    name="json_fields",
    score=_score,
    order=25,
    suits=_suits,
    priority=50,
    has_one_right_wording=True,
    is_lost=_is_lost,
    parts=_parts,
)
