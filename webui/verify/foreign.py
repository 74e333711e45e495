"""Hold another tool's server to the reference with nothing but the chat API.

It can't be made to score given tokens. But while its greedy reply follows the reference's, its `top_logprobs` are the
same numbers, and its `usage` counts the same prompt.
"""

from typing import Any

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.data import thinking
from webui.serve.client import Client, reasoning_of
from webui.verify.measure import Scores
from webui.verify.reference import Probe, Reference

_MOST_UNLISTED = 0.1
_COMPARED_CHARACTERS = 24


def ask(client: Client, reference: Reference) -> list[dict[str, Any]]:
    """Each probe's whole answer, with as many log-probabilities as the server will give."""
    wishes: list[dict[str, Any]] = [{"logprobs": True, "top_logprobs": 20}, {"logprobs": True, "top_logprobs": 5}, {}]
    answers: list[dict[str, Any]] = []
    while len(answers) < len(reference.probes):
        probe = reference.probes[len(answers)]
        request = {"messages": probe.messages, "tools": probe.tools, "max_tokens": len(probe.reply_ids)}
        try:
            answers.append(client.complete(**request, temperature=0, **wishes[0]))
        except ProblemError as failure:
            if failure.problem.params.get("status") not in (400, 422, 501) or len(wishes) == 1:
                raise
            wishes.pop(0)
    return answers


def prompt_lengths(answers: list[dict[str, Any]], reference: Reference) -> Problem | None:
    for answer, probe in zip(answers, reference.probes, strict=True):
        counted, wanted = (answer.get("usage") or {}).get("prompt_tokens"), len(probe.prompt_ids)
        if not counted:
            return warning("not_checked.usage")
        if counted != wanted:
            level = warning if reference.dated and abs(counted - wanted) <= 3 else problem
            return level("prompt_mismatch.length", got=counted, wanted=wanted)
    return None


def scores(answers: list[dict[str, Any]], reference: Reference) -> tuple[Scores, bool] | None:
    """The scores, and whether they are whole enough to say how much was kept. None if the server gives none."""
    found: Scores = []
    counted = unlisted = 0
    for answer, probe in zip(answers, reference.probes, strict=True):
        found.append([])
        positions = (answer["choices"][0].get("logprobs") or {}).get("content") or []
        for position, texts, tuned in zip(positions, probe.top_texts, probe.tuned, strict=False):
            listed = {each["token"]: each["logprob"] for each in reversed(position.get("top_logprobs") or [])}
            if len(listed) < 2:
                break
            row: list[float | None] = []
            for text, value in zip(texts, tuned, strict=True):
                # A token that is not listed lies below the last that is, which is the least it can have moved.
                absent = text is not None and text not in listed and value > min(listed.values()) + 0.5
                row.append(min(listed.values()) if absent else None if text is None else listed.get(text))
                counted, unlisted = counted + (row[-1] is not None), unlisted + absent
            found[-1].append(row)
            if position["token"] != texts[0]:
                break
    return (found, unlisted <= _MOST_UNLISTED * counted) if counted else None


def _begins_alike(reply: str, other: str) -> bool:
    shorter, longer = sorted((reply.strip(), other.strip()), key=len)
    return longer.startswith(shorter[:_COMPARED_CHARACTERS]) if shorter else not longer


def _gist(reply: str) -> str:
    """The answer, or the reasoning of a reply that was cut before it."""
    return thinking.answer_in(reply) or reply.removeprefix(thinking.THINK.open)


def by_replies(answers: list[dict[str, Any]], probes: list[Probe]) -> Problem | None:
    """What the words alone show. They can convict, but not acquit."""
    messages = [answer["choices"][0]["message"] for answer in answers]
    replies = [thinking.shown(reasoning_of(message), message["content"]) for message in messages]
    telling = [
        (_gist(reply), _gist(probe.reply), _gist(probe.base_reply))
        for reply, probe in zip(replies, probes, strict=True)
        if not _begins_alike(_gist(probe.reply), _gist(probe.base_reply))
    ]
    like_tuned = sum(_begins_alike(reply, tuned) for reply, tuned, _ in telling)
    like_base = sum(_begins_alike(reply, base) for reply, _, base in telling)
    if len(telling) < 2 or like_tuned >= len(telling) / 3:
        return None
    if like_base >= len(telling) / 2:
        return problem("tuning_lost.replies", count=like_base, total=len(telling))
    return problem("tuning_changed.replies", count=len(telling) - like_tuned, total=len(telling))
