"""What the model that is being trained would reply to some rows, as a server would hand it over.

Generating is slow. One forward pass over a row's own answer often settles it: if each of its tokens is the likeliest,
that answer is the greedy reply, and if the first other token already makes the reply wrong, the rest does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from webui.data.conversation import Conversation
from webui.data.images import as_data_url
from webui.data.reply_form import ReplyForm
from webui.data.scorers.answers import answer_text, expected_answer, reply_limit
from webui.data.scorers.scorer import Scorer
from webui.data.tokenize import thinking
from webui.data.tokenize.chat_format import ChatFormat, Inputs, common_prefix
from webui.evaluation.baselines import NO_THINKING
from webui.forward.logprobs import along_reply
from webui.generation.engine import GenerationEngine
from webui.generation.request import Request
from webui.serve.engines.builtin.schema import Constraint, ConstraintCompiler
from webui.serve.protocol import call_formats
from webui.serve.protocol.calls import CallReader
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import ReplySchema
from webui.verify.recording.probes import Question, question_of

ROWS_AT_ONCE = 32


@dataclass
class RowReply:
    """The model on one row's last answer."""

    row: Conversation
    question: Question
    logprobs: list[float]  # of the answer's tokens
    beginning: list[int]  # of the greedy reply, up to the first token that is not the answer's
    beginning_logprob: float
    tokens_after_reasoning: int


@dataclass(frozen=True)
class DecodedReply:
    text: str
    is_cut: bool
    logprob: float = 0  # of all its tokens


def has_answer(row: Conversation) -> bool:
    return bool(row.messages) and len(row.messages) - 1 in row.trained_turns()


class ReplyReader:
    """Turns generated tokens into what a client would get, in the form that scorers take."""

    def __init__(self, chat: ChatFormat) -> None:
        self._chat = chat

    def read(self, prompt: list[int], tools: list[Any] | None, ids: list[int]) -> DecodedReply:
        chat = self._chat
        is_cut = ids[-1] not in chat.stop_ids
        call_format = self._call_format if tools else None
        if call_format is None:
            return DecodedReply(answer_text(thinking.answer_in(chat.reply_text(prompt, ids))), is_cut)
        text = chat.tokenizer.decode(ids if is_cut else ids[:-1])
        _, answer = thinking.ThinkingSplitter(chat.marks, chat.opens_thinking(prompt)).add(text, last=True)
        parsed = CallReader(call_format, tools or []).add(answer, last=True)
        return DecodedReply(answer_text(chat.without_control_tokens(parsed.answer), parsed.calls), is_cut)

    @cached_property
    def _call_format(self) -> dict[str, Any] | None:
        return call_formats.response_template(self._chat.tokenizer)


class Answerer:
    """With several processes, each must make the same calls."""

    def __init__(self, engine: GenerationEngine, chat: ChatFormat, max_length: int, context: int) -> None:
        self._engine = engine
        self.passes = engine.passes
        self._chat = chat
        self._max_length = max_length
        self._context = context
        self._reader = ReplyReader(chat)
        self._constraints = ConstraintCompiler(chat, chat.stop_ids)

    def question(self, row: Conversation) -> Question:
        return question_of(self._chat, row, len(row.messages) - 1)

    def attempts(self, rows: Sequence[Conversation]) -> list[RowReply]:
        """Runs a few rows through the model. Those that are longer than the training's limit are left out."""
        asked = [(row, self.question(row)) for row in rows]
        asked = [(row, question) for row, question in asked if self._fits(question)]
        pairs = [(question.ids, question.trained_ids) for _, question in asked]
        attempts = []
        with self.passes.evaluating():
            all_slices = self.passes.reply_logprobs(pairs, [question.images for _, question in asked])
            for (row, question), slices in zip(asked, all_slices, strict=True):
                scores = along_reply(slices, question.trained_ids, len(self._chat.tokenizer), top=1)
                logprobs = scores.logprobs.tolist()
                likeliest = scores.top_ids[:, 0].tolist()
                alike = len(common_prefix(likeliest, question.trained_ids))
                beginning = likeliest[: alike + 1]
                logprob = float(scores.top_logprobs[: alike + 1, 0].sum())
                attempts.append(RowReply(row, question, logprobs, beginning, logprob, self._after_reasoning(question)))
        return attempts

    def _after_reasoning(self, question: Question) -> int:
        text = self._chat.tokenizer.decode(question.trained_ids)
        _, closed, answer = text.partition(self._chat.marks.close)
        return len(self._chat.encode(answer)) if closed else len(question.trained_ids)

    def _fits(self, question: Question) -> bool:
        return bool(question.trained_ids) and len(question.ids) + len(question.trained_ids) <= self._max_length

    def replies(
        self,
        attempts: list[RowReply],
        scorer: Scorer | None,
        max_tokens: int | None = None,
        form: ReplyForm | None = None,
    ) -> list[DecodedReply]:
        """Returns each greedy reply. With a scorer, one that is sure to score 0 may be only its beginning."""
        requests = {}
        for index, attempt in enumerate(attempts):
            question = attempt.question
            if self._is_settled(attempt, scorer) and self._allows(form, question.ids, attempt.beginning):
                continue
            limit = _reply_limit(attempt.row, len(question.trained_ids), scorer)
            requests[index] = self._request(question.ids, question.images, min(limit, max_tokens or limit), form)
        self._engine.complete(list(requests.values()))

        replies = []
        for index, attempt in enumerate(attempts):
            request = requests.get(index)
            ids = request.reply if request else attempt.beginning
            logprob = sum(request.logprobs) if request else attempt.beginning_logprob
            reply = self._reader.read(attempt.question.ids, attempt.question.tools, ids)
            replies.append(replace(reply, logprob=logprob))
        return replies

    def prompted_replies(self, rows: list[Conversation], scorer: Scorer, form: ReplyForm | None) -> list[str] | None:
        """Returns the greedy replies to rows with a long opening in common, or None if one does not fit the context."""
        requests = []
        for row in rows:
            prompt, images = self._chat.prompt(row.turns(as_data_url)[:-1], row.tools, **NO_THINKING)
            limit = _reply_limit(row, len(self._chat.encode(expected_answer(row))), scorer)
            if len(prompt) >= self._context:
                return None
            requests.append(self._request(prompt, images, limit, form))
        self._engine.complete(requests)
        return [self._reader.read(request.prompt, None, request.reply).text for request in requests]

    def can_be_held_to(self, form: ReplyForm, rows: Sequence[Conversation]) -> bool:
        """Returns whether the form allows these rows' answers in the very tokens that are trained.

        It does not where the template writes something of its own before an answer.
        """
        questions = map(self.question, rows)
        try:
            return all(self._allows(form, question.ids, question.trained_ids) for question in questions)
        except ApiError:  # there are no grammars for this tokenizer
            return False

    def _request(self, prompt: list[int], images: Inputs | None, limit: int, form: ReplyForm | None) -> Request:
        grammar = self._constraint(form, prompt) if form else None
        max_tokens = min(limit, self._context - len(prompt))
        return Request(prompt, max_tokens, self._chat.stop_ids, top_logprobs=0, grammar=grammar, images=images)

    def _constraint(self, form: ReplyForm, prompt: list[int]) -> Constraint:
        return self._constraints.constraint(
            form.labels or ReplySchema(form.json_schema or {}, "response_format"), prompt
        )

    def _allows(self, form: ReplyForm | None, prompt: list[int], reply: list[int]) -> bool:
        if form is None:
            return True
        constraint = self._constraint(form, prompt)
        for token in reply:
            if not constraint.allowed(len(self._chat.tokenizer))[token]:
                return False
            if token in self._chat.stop_ids:
                break
            constraint.consume(token)
        return True

    def _is_settled(self, attempt: RowReply, scorer: Scorer | None) -> bool:
        if attempt.beginning[-1] in self._chat.stop_ids:
            return True
        text = self._chat.tokenizer.decode(attempt.beginning)
        may_become_a_character = text.endswith("\ufffd")
        may_be_markup = bool(attempt.row.tools) or self._may_be_thinking(attempt.question, text)
        if scorer is None or may_become_a_character or may_be_markup:
            return False
        return scorer.is_lost(
            self._reader.read(attempt.question.ids, attempt.question.tools, attempt.beginning).text, attempt.row
        )

    def _may_be_thinking(self, question: Question, text: str) -> bool:
        marks = self._chat.marks
        has_opened = self._chat.opens_thinking(question.ids) or text.lstrip().startswith(marks.open)
        return marks.open.startswith(text.lstrip()) or (has_opened and marks.close not in text)


def _reply_limit(row: Conversation, answer_tokens: int, scorer: Scorer | None) -> int:
    return reply_limit(expected_answer(row), answer_tokens, bool(scorer and scorer.needs_exact_reply))
