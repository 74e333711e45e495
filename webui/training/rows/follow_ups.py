"""Rows that keep a model answering after a tool's result, where the user's rows all end with the call.

From such rows alone a model learns that every turn is a call, and so calls again whatever result it is given. A
follow-up is one of those rows with a made-up result, and with the base model's own answer to that.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

from jinja2 import TemplateError

from webui.core.events import Run
from webui.core.problems import ProblemError, warning
from webui.core.workspace import read_json, write_json
from webui.data.conversation import Conversation, Message
from webui.data.records import BadRow
from webui.data.scorers.answers import CALL_MARK
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.generation.engine import GenerationEngine
from webui.models.locate import Source
from webui.training.analysis.answering import DecodedReply, ReplyReader
from webui.training.config import USUAL_REPLAY, TrainSpec
from webui.training.distributed import process_group
from webui.training.rows.prepare import Prepared
from webui.training.rows.replay import as_base, repeated_examples, replay_rows
from webui.verify.recording.greedy import greedy_replies
from webui.verify.recording.probes import Question, question_of

_FILE = "follow-ups.json"
_REPLY_TOKENS = 128
_THINKING_TOKENS = 512  # more, where the prompt opens the reasoning
_ROWS_TRIED = 4  # after the training


def follow_up_rows(data: Prepared, request: TrainSpec) -> int:
    if request.objective != "sft" or request.replay == 0 or not data.unanswered_calls:
        return 0
    return replay_rows(data.unanswered_call_count, USUAL_REPLAY)


def _made_up_result(random: Random) -> str:
    number = random.randrange(1000)
    results = [
        {"result": number},
        {"status": "ok", "id": f"{random.choice('ABCDEFGH')}{number}"},
        {"success": True, "message": "The request was completed."},
        {"error": random.choice(["Not found.", "The service is unavailable."])},
    ]
    return json.dumps(random.choice(results))


def _with_results(row: Conversation, random: Random) -> Conversation:
    *earlier, answer = row.messages
    calls = [{"id": f"call{number:05}"} | call for number, call in enumerate(answer["tool_calls"])]
    results: list[Message] = [
        {"role": "tool", "tool_call_id": call["id"], "content": _made_up_result(random)} for call in calls
    ]
    return replace(row, messages=[*earlier, answer | {"tool_calls": calls}, *results])


class FollowUps:
    """With several processes, each must make the same calls."""

    def __init__(self, engine: GenerationEngine, chat: ChatFormat, max_length: int, run: Run) -> None:
        self._engine = engine
        self._chat = chat
        self._max_length = max_length
        self._run = run

    def examples(self, rows: Sequence[Conversation], count: int, source: Source) -> list[Example]:
        """Returns none if the base never answers in words. The job keeps a copy, so that a resume learns the same."""
        pairs = process_group.all_gather(read_json(self._run.folder / _FILE))[0].get("pairs")
        if pairs is None:
            self._run.events.phase("following_up")
            with as_base(self._engine, source):
                replied = self._replies(rows[:count], seed=0)
            pairs = process_group.all_gather(
                [(question.ids, ids) for question, ids, reply in replied if _is_answer(reply)]
            )[0]
            if process_group.leads_machine():
                write_json(self._run.folder / _FILE, {"pairs": pairs})
        return repeated_examples(pairs, count)

    def check(self, rows: Sequence[Conversation]) -> None:
        """Warns if the tuned model mostly calls again after a result."""
        replied = self._replies(rows[-_ROWS_TRIED:], seed=1)
        calls = sum(CALL_MARK in reply.text for _, _, reply in replied)
        if 2 * calls > len(replied):
            self._run.events.problem(warning("never_stops.calls", count=calls, total=len(replied)))

    def _replies(self, rows: Sequence[Conversation], seed: int) -> list[tuple[Question, list[int], DecodedReply]]:
        random = Random(seed)
        questions = []
        for row in rows:
            followed = _with_results(row, random)
            with suppress(BadRow, ProblemError, TemplateError):  # the template has no place for a result
                questions.append(question_of(self._chat, followed, len(followed.messages)))
        questions = [question for question in questions if len(question.ids) < self._max_length]
        requests = greedy_replies(self._engine, self._chat, questions, list(map(self._limit, questions)))
        reader = ReplyReader(self._chat)
        return [
            (question, request.reply, reader.read(question.ids, question.tools, request.reply))
            for question, request in zip(questions, requests, strict=True)
        ]

    def _limit(self, question: Question) -> int:
        wanted = _REPLY_TOKENS + (_THINKING_TOKENS if self._chat.opens_thinking(question.ids) else 0)
        return min(wanted, self._max_length - len(question.ids))


def _is_answer(reply: DecodedReply) -> bool:
    return bool(reply.text) and not reply.is_cut and CALL_MARK not in reply.text
