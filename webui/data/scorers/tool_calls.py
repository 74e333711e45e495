"""Whether the reply makes the answer's tool calls, in any order, with their names and arguments, and no others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer, split_calls
from webui.data.scorers.json_fields import by_field, right_leaves
from webui.data.scorers.scorer import Scorer

_MIN_SHARE_WITH_CALLS = 0.2
NAMES = "(names)"  # the part that says whether the right tools were called, whatever their arguments

_Call = dict[str, Any]


def _calling_turns(row: Conversation) -> list[int]:
    return [turn for turn in row.trained_turns() if row.messages[turn].get("tool_calls")]


def _up_to_last_call(row: Conversation) -> Conversation:
    """A conversation usually ends with what the assistant makes of the results, and the call comes earlier."""
    turns = _calling_turns(row)
    return replace(row, messages=row.messages[: turns[-1] + 1]) if turns else row


def _are_equal(one: _Call, other: _Call) -> bool:
    return all(right_leaves(one, other).values()) and all(right_leaves(other, one).values())


def _score(reply: str, row: Conversation) -> float:
    _, unmatched = split_calls(reply)
    _, wanted = split_calls(expected_answer(row))
    for call in wanted:
        match = next((index for index, made in enumerate(unmatched) if _are_equal(made, call)), None)
        if match is None:
            return 0.0
        del unmatched[match]
    return float(not unmatched)


def _parts(reply: str, row: Conversation) -> dict[str, float]:
    """Returns whether the names are right, and a score for each argument, such as `weather.city`."""
    _, made = split_calls(reply)
    _, wanted = split_calls(expected_answer(row))
    parts = {NAMES: float(sorted(call["name"] for call in made) == sorted(call["name"] for call in wanted))}
    for call in wanted:
        name = call["name"]
        namesakes = [other["arguments"] for other in made if other["name"] == name] or [None]
        results = [right_leaves({name: arguments}, {name: call["arguments"]}) for arguments in namesakes]
        closest = max(results, key=lambda result: sum(result.values()))
        for field, share in by_field(closest).items():
            parts[field] = min(share, parts.get(field, 1))
    return parts


def _suits(rows: Sequence[Conversation]) -> bool:
    return sum(bool(_calling_turns(row)) for row in rows) >= _MIN_SHARE_WITH_CALLS * len(rows)


SCORER = Scorer(
    name="tool_calls",
    score=_score,
    order=35,
    suits=_suits,
    priority=60,
    has_one_right_wording=True,
    scored_part=_up_to_last_call,
    parts=_parts,
)
