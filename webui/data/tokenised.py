"""Rows as one model's examples, with an account of what its template and the length limit did to them."""

from collections import Counter

from webui.data.layouts import Conversation
from webui.data.records import BadRow
from webui.data.rejects import Reject
from webui.data.tokens import ChatFormat, Example
from webui.problems import Problem, warning

DEFAULT_MAX_LENGTH = 4096
_ROWS_NAMED = 5


class Tokenised:
    def __init__(self, chat: ChatFormat, limit: int, file: str) -> None:
        """`file` is the name for rows that carry none."""
        self.chat, self.limit, self._file = chat, limit, file
        self.rows = self.left_out = self.longest = self.last_length = 0
        self.rejects: list[Reject] = []  # the first ones
        self.can_stop = False  # some trained token ends a reply
        self._counts = Counter[str]()
        self._first: dict[str, dict[str, object]] = {}

    def _note(self, kind: str, row: Conversation, **params: object) -> None:
        self._counts[kind] += 1
        self._first.setdefault(kind, {"file": row.file or self._file, "line": row.line} | params)

    def whole(self, row: Conversation) -> list[Example]:
        """Uncut. Raw text needs no cut: it goes on in another example."""
        if row.text:
            return self.chat.passages(row.text, self.limit)
        if row.images:
            raise BadRow("media")
        if not (examples := self.chat.examples(row)):
            raise BadRow("untrained")
        return examples

    def add(self, row: Conversation) -> list[Example] | Reject:
        try:
            whole = self.whole(row)
            self.last_length = max(len(each.ids) for each in whole)
            self.longest = max(self.longest, self.last_length)
            if not (examples := [cut for each in whole if (cut := each.cut(self.limit)).has_loss]):
                raise BadRow("too_long", limit=self.limit)
        except BadRow as bad:
            self.left_out += 1
            reject = Reject.of(row.file or self._file, row.line, bad, " | ".join(filter(None, row.texts)))
            self.rejects += [reject] * (self.left_out <= _ROWS_NAMED)
            return reject
        self.rows += 1
        self.can_stop = self.can_stop or any(not {*each.labels}.isdisjoint(self.chat.stop_ids) for each in examples)
        if self.last_length > self.limit:
            self._note("cut", row)
        if token := self.chat.special_text(row):
            self._note("special", row, token=token)
        if not self.chat.writes_reasoning and any("reasoning_content" in each for each in row.messages):
            self._note("reasoning", row)
        return examples

    def warnings(self) -> list[Problem]:
        found = [each.problem() for each in self.rejects]
        if found:
            found.append(warning("bad_row.total", count=self.left_out, left=self.rows, file=self.rejects[0].file))
        if count := self._counts["cut"]:
            found.append(warning("row_too_long.cut", count=count, limit=self.limit, longest=self.longest))
        if count := self._counts["special"]:
            found.append(warning("special_token.any", count=count, **self._first["special"]))
        if count := self._counts["reasoning"]:
            found.append(warning("prompt_mismatch.reasoning", count=count, **self._first["reasoning"]))
        return found
