"""The model that writes the answers. Whatever it says is saved, so that a job that is resumed asks nothing twice."""

import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from webui.admission.subject import identity_of_subject, subject_of
from webui.core.events import Run
from webui.core.fields import is_hub_id, is_url
from webui.core.problems import ProblemError
from webui.data.conversation import Conversation, Message
from webui.data.records import BadRow
from webui.data.tokenize.thinking import ROOM_TOKENS, THINK
from webui.evaluation.asking import Replier, UrlAccess, connect, text_after_reasoning
from webui.models.folder import Card
from webui.serve.protocol.answer import Answer, Json
from webui.serve.saved import SavedReplies

KEY_VARIABLE = "TUNEPROOF_TEACHER_KEY"
_STATUSES_OF_A_BAD_ROW = (400, 413, 422, 500)  # or of a server that refuses every row, as when the credit has ended
_QUOTED_CHARACTERS = 200
# An apology alone is no refusal: it is how many a good answer to a customer begins.
_REFUSAL = re.compile(
    r"\b(can['’]?t|cannot|won['’]t|unable to|not able to) (help|assist|comply|fulfil+)( you)?( with)? (that|this)\b"
    r"|(无法|不能)(协助|帮助|满足|回答)[^。，]{0,6}(该|此|这个|这类)(请求|问题)",
    re.IGNORECASE,
)
_MAX_REFUSAL_CHARACTERS = 200


@dataclass
class TeacherReply:
    text: str = ""
    calls: list[Json] = field(default_factory=list)
    tokens: list[tuple[str, float]] = field(default_factory=list)  # with their log-probabilities, if the server tells
    is_cut: bool = False
    refusal: str | None = None
    used_tokens: int = 0  # in the prompt and the reply

    @classmethod
    def of(cls, answer: Answer) -> "TeacherReply":
        text = text_after_reasoning(answer)
        refusal = answer.refusal or None
        if answer.finish_reason == "content_filter":
            refusal = answer.finish_reason
        elif len(text) <= _MAX_REFUSAL_CHARACTERS and _REFUSAL.search(text) and not text.startswith(("{", "[")):
            refusal = text
        return cls(
            text=text,
            calls=answer.plain_calls,
            tokens=[(entry["token"], entry["logprob"]) for entry in answer.logprobs],
            is_cut=answer.finish_reason == "length",
            refusal=refusal,
            used_tokens=(answer.prompt_tokens or 0) + (answer.completion_tokens or 0),
        )

    def require_whole(self) -> None:
        """Raises `BadRow` for a reply that must not be trained on."""
        if self.refusal:
            raise BadRow("refused", cause=self.refusal[:_QUOTED_CHARACTERS])
        if self.is_cut:
            raise BadRow("cut_reply")
        if not self.text and not self.calls:
            raise BadRow("empty_reply")

    def _answer_tokens(self) -> list[tuple[str, float]]:
        closings = [index for index, (token, _) in enumerate(self.tokens) if THINK.close in token]
        return self.tokens[closings[-1] + 1 :] if closings else self.tokens

    def mean_probability(self) -> float | None:
        """Returns the geometric mean over the answer's tokens."""
        tokens = self._answer_tokens()
        return math.exp(sum(logprob for _, logprob in tokens) / len(tokens)) if tokens else None

    def probability_of(self, part: str) -> float | None:
        """Returns the probability of the tokens that spell this part of the answer, and of the one that ends it."""
        tokens = self._answer_tokens()
        if not tokens:
            return None
        start = "".join(token for token, _ in tokens).rfind(part)
        if start < 0:  # a character was spread over several tokens
            return math.exp(sum(logprob for _, logprob in tokens))
        total = 0.0
        position = 0
        for token, logprob in tokens:
            if position <= start + len(part) and position + len(token) > start:
                total += logprob
            position += len(token)
        return math.exp(total)


class Teacher:
    def __init__(self, replier: Replier, saved: SavedReplies, title: str, identity: str, card: Card) -> None:
        self.replier = replier
        self.saved = saved
        self.title = title  # has no host and no path, so that it may stand in a file that is shared
        self.identity = identity
        self.card = card
        self.used_tokens = 0
        self._lock = threading.Lock()

    def ask(
        self,
        messages: list[Message],
        max_tokens: int,
        schema: Json | None = None,
        tools: list[Any] | None = None,
        room: int = 0,
    ) -> TeacherReply:
        """`room` is for thinking, if that is to be more than usual."""
        fields: Json = {"logprobs": True, "tools": tools}
        if room > ROOM_TOKENS:
            fields["room"] = room
        if schema is not None:
            fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        request = [self.identity, messages, max_tokens, fields]
        reply = TeacherReply(**self.saved.reply_to(request, lambda: asdict(self._reply(messages, max_tokens, fields))))
        with self._lock:
            self.used_tokens += reply.used_tokens
        return reply

    def _reply(
        self, messages: list[Message], max_tokens: int, fields: Json, server_is_well: bool = False
    ) -> TeacherReply:
        """Raises for a failure that is the server's, and returns a refusal for one that is the row's."""
        try:
            answer = self.replier.answer(messages, max_tokens, **fields)
        except ProblemError as failure:
            if failure.problem.params.get("status") not in _STATUSES_OF_A_BAD_ROW:
                raise
            if not server_is_well:
                self.replier.answer([{"role": "user", "content": "Hi"}], max_tokens=16)  # raises if it is not
                return self._reply(messages, max_tokens, fields, server_is_well=True)
            return TeacherReply(refusal=failure.problem.params["cause"])
        return TeacherReply.of(answer) if answer else TeacherReply(refusal="context_length_exceeded")


@contextmanager
def open_teacher(
    model: str, rows: Sequence[Conversation], served_name: str | None, run: Run, trust_remote_code: bool
) -> Iterator[Teacher]:
    with connect(model, rows, run, trust_remote_code, UrlAccess(served_name, KEY_VARIABLE)) as connection:
        subject = subject_of(model, run.workspace)
        if is_url(model) or subject.route:
            title = str(connection.model.model)
        else:
            title = model if is_hub_id(model) else Path(model).name
        identity = identity_of_subject(model, run.workspace) or f"{model} {title}"
        yield Teacher(Replier(connection.model), SavedReplies(run.folder), title, identity, subject.card)
