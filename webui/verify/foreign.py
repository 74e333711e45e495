"""Hold another tool's server to the reference with nothing but the chat API.

It can't be made to score given tokens. But while its greedy reply follows the reference's, its `top_logprobs` are the
same numbers, and its `usage` counts the same prompt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.data.tokenize import thinking
from webui.serve.client import Client
from webui.serve.protocol.answer import reasoning_of
from webui.verify.measure import PassageScores, Scores
from webui.verify.reference import Probe, Reference

Completion = dict[str, Any]  # as the chat API returns it

# What a request asks for, from the most down. A server's refusal moves it, and all later ones, on to the next.
_LOGPROB_OPTIONS: tuple[dict[str, Any], ...] = (
    {"logprobs": True, "top_logprobs": 20},
    {"logprobs": True, "top_logprobs": 5},
    {},
)
_REFUSAL_STATUSES = (400, 422, 501)
_UNLISTED_MARGIN = 0.5  # nats above the server's last listed token, from which a token's absence counts
_MOST_UNLISTED = 0.1  # of the scores
_COMPARED_CHARACTERS = 24
_FEWEST_TELLING_PROBES = 2


@dataclass(frozen=True)
class ListedScores:
    """The scores that a server's `top_logprobs` give away."""

    scores: Scores
    known: int  # how many of them have a value
    unlisted: int  # how many of those values are only upper bounds

    @property
    def are_complete(self) -> bool:
        """Returns whether they are exact enough to say how much of the tuning was kept."""
        return self.unlisted <= _MOST_UNLISTED * self.known


def ask(client: Client, reference: Reference) -> list[Completion]:
    """Returns each probe's completion, with as many log-probabilities as the server will give."""
    options = list(_LOGPROB_OPTIONS)
    completions: list[Completion] = []
    while len(completions) < len(reference.probes):
        probe = reference.probes[len(completions)]
        request = {"messages": probe.messages, "tools": probe.tools, "max_tokens": len(probe.reply_ids)}
        try:
            completions.append(client.complete(**request, temperature=0, **options[0]))
        except ProblemError as failure:
            is_refusal = failure.problem.params.get("status") in _REFUSAL_STATUSES
            if not is_refusal or len(options) == 1:
                raise
            options.pop(0)
    return completions


def compare_prompt_lengths(completions: list[Completion], reference: Reference) -> Problem | None:
    for completion, probe in zip(completions, reference.probes, strict=True):
        usage = completion.get("usage") or {}
        counted = usage.get("prompt_tokens")
        wanted = len(probe.prompt_ids)
        if not counted:
            return warning("not_checked.usage")
        if counted != wanted:
            level = warning if reference.date_explains(counted - wanted) else problem
            return level("prompt_mismatch.length", got=counted, wanted=wanted)
    return None


def try_without_system(client: Client, reference: Reference) -> Problem | None:
    """Warns if the server does not supply the model's system prompt to a client that sends none."""
    probes = reference.for_bare_client(reference.system).probes
    probe = next((probe for probe in probes if probe.messages[0]["role"] != "system"), None)
    if reference.system is None or probe is None:
        return None
    completion = client.complete(messages=probe.messages, tools=probe.tools, max_tokens=1, temperature=0)
    if compare_prompt_lengths([completion], reference.with_probes([probe])):
        return warning("prompt_mismatch.system_not_served")
    return None


def listed_scores(completions: list[Completion], reference: Reference) -> ListedScores | None:
    """Returns None if the server lists none of the reference's tokens."""
    scores = []
    known = 0
    unlisted = 0
    for completion, probe in zip(completions, reference.probes, strict=True):
        rows, probe_unlisted = _probe_scores(completion, probe)
        scores.append(rows)
        known += sum(len(row) - row.count(None) for row in rows)
        unlisted += probe_unlisted
    return ListedScores(scores, known, unlisted) if known else None


def _with_gaps(listed: list[Completion], probe: Probe, generated: int, is_cut: bool) -> Sequence[Completion | None]:
    """Ollama lists nothing for the marks around the reasoning, the spaces after them, and those that begin a reply.

    Each such token gets a None.
    """
    expected = [texts[0] or "" for texts in probe.top_texts]
    starts = sorted(expected.index(mark) for mark in thinking.MARKS if mark in expected)
    if expected and expected[0].isspace():
        starts.insert(0, 0)
    only_lacks_its_end = generated - len(listed) <= (0 if is_cut else 1)
    if only_lacks_its_end:
        return listed
    if not starts and expected[:1] == [""]:
        # Mistral's marks are special tokens, which have no text here. So the next token without one may be a mark too.
        reasoning = list(takewhile(bool, expected[1:]))
        return [None, *listed[: len(reasoning)]]
    if not starts:
        return listed
    if starts[0] < len(listed) and listed[starts[0]]["token"] == expected[starts[0]]:
        return listed
    filled: list[Completion | None] = list(listed)
    for start in starts:
        size = 1 + len(list(takewhile(str.isspace, expected[start + 1 :])))
        if len(filled) + size <= generated:
            filled[start:start] = [None] * size
    return filled


def _probe_scores(completion: Completion, probe: Probe) -> tuple[PassageScores, int]:
    """Returns the scores up to where the reply leaves the reference's, and how many of them are only upper bounds."""
    logprobs = completion["choices"][0].get("logprobs") or {}
    generated = (completion.get("usage") or {}).get("completion_tokens") or 0
    is_cut = completion["choices"][0].get("finish_reason") == "length"
    positions = _with_gaps(logprobs.get("content") or [], probe, generated, is_cut)
    rows: PassageScores = []
    unlisted = 0
    for position, texts, tuned in zip(positions, probe.top_texts, probe.tuned, strict=False):
        if position is None:
            rows.append([None] * len(texts))
            continue
        entries = position.get("top_logprobs") or []
        listed = {entry["token"]: entry["logprob"] for entry in reversed(entries)}  # the likelier of two alike wins
        if len(listed) < 2:
            break
        row: list[float | None] = []
        for text, tuned_value in zip(texts, tuned, strict=True):
            if text is None:
                row.append(None)
            elif text in listed:
                row.append(listed[text])
            elif tuned_value > min(listed.values()) + _UNLISTED_MARGIN:
                # A token that is not listed lies below the last that is, which is the least it can have moved.
                row.append(min(listed.values()))
                unlisted += 1
            else:
                row.append(None)
        rows.append(row)
        if position["token"] != texts[0]:
            break
    return rows, unlisted


def judge_replies(completions: list[Completion], probes: list[Probe]) -> Problem | None:
    """Judges by the words alone. They can show that the tuning is lost or changed, but not that it is kept."""
    telling = 0  # probes on which the tuned model and the base begin differently
    like_tuned = 0
    like_base = 0
    for completion, probe in zip(completions, probes, strict=True):
        message = completion["choices"][0]["message"]
        reply = _gist(thinking.shown(reasoning_of(message), message["content"]))
        tuned_reply = _gist(probe.reply)
        base_reply = _gist(probe.base_reply)
        if _begins_alike(tuned_reply, base_reply):
            continue
        telling += 1
        if _begins_alike(reply, tuned_reply):
            like_tuned += 1
        if _begins_alike(reply, base_reply):
            like_base += 1

    if telling < _FEWEST_TELLING_PROBES or like_tuned >= telling / 3:
        return None
    if like_base >= telling / 2:
        return problem("tuning_lost.replies", count=like_base, total=telling)
    return problem("tuning_changed.replies", count=telling - like_tuned, total=telling)


def _begins_alike(reply: str, other: str) -> bool:
    shorter, longer = sorted((reply.strip(), other.strip()), key=len)
    if not shorter:
        return not longer
    return longer.startswith(shorter[:_COMPARED_CHARACTERS])


def _gist(reply: str) -> str:
    """Returns the answer, or the reasoning of a reply that was cut before its answer."""
    return thinking.answer_in(reply) or reply.removeprefix(thinking.THINK.open)
