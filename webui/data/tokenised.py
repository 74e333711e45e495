"""Rows as one model's examples, with an account of what its template and the length limit did to them."""

from collections import Counter
from dataclasses import replace

from webui.core.problems import Problem, warning
from webui.data.layouts import Conversation
from webui.data.records import BadRow
from webui.data.rejects import Reject
from webui.data.tokens import ChatFormat, Example

DEFAULT_MAX_LENGTH = 4096
_ROWS_NAMED = 5


class Tokenised:
    def __init__(self, chat: ChatFormat, limit: int, file: str, objective: str = "sft") -> None:
        """`file` is the name for rows that carry none."""
        self.chat, self.limit, self._file, self._objective = chat, limit, file, objective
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
        if self._objective != "sft":
            return self._preferences(row)
        if row.text:
            return self.chat.passages(row.text, self.limit)
        if not (examples := self.chat.examples(row)):
            raise BadRow("untrained")
        return examples

    def _preferences(self, row: Conversation) -> list[Example]:
        """The last answer, and then the worse one. Earlier answers are context."""
        if row.text or (self._objective == "dpo" and (row.rejected is None or row.is_bad)):
            raise BadRow("no_pair")
        if row.rejected == row.messages[-1]:
            raise BadRow("same_pair")
        context = [each | {"weight": 0} if each["role"] == "assistant" else each for each in row.messages[:-1]]
        answers = [(row.messages[-1], row.is_bad), *([(row.rejected, True)] if row.rejected else [])]
        found = []
        for answer, is_bad in answers:
            alone = replace(row, messages=[*context, {key: each for key, each in answer.items() if key != "weight"}])
            found.append(replace(self.chat.examples(alone)[-1], is_bad=is_bad))
        return found

    def add(self, row: Conversation) -> list[Example] | Reject:
        try:
            whole = self.whole(row)
            self.last_length = max(len(each.ids) for each in whole)
            self.longest = max(self.longest, self.last_length)
            examples = [cut for each in whole if (cut := each.cut(self.limit)).has_loss]
            if not examples or (self._objective == "dpo" and (len(examples) < 2 or examples[0].ids == examples[1].ids)):
                raise BadRow("too_long", limit=self.limit)
        except BadRow as bad:
            self.left_out += 1
            self._counts["image_cut"] += bad.reason == "image_cut"
            reject = Reject.of(row.file or self._file, row.line, bad, " | ".join(filter(None, row.texts)))
            self.rejects += [reject] * (self.left_out <= _ROWS_NAMED)
            return reject
        self.rows += 1
        self._counts["pairs"] += self._objective == "sft" and row.rejected is not None
        self.can_stop = self.can_stop or any(not {*each.labels}.isdisjoint(self.chat.stop_ids) for each in examples)
        if self.last_length > self.limit:
            self._note("cut", row)
        if token := self.chat.special_text(row):
            self._note("special", row, token=token)
        if self.chat.drops_reasoning(row):
            self._note("reasoning", row)
        return examples

    def warnings(self) -> list[Problem]:
        found = [each.problem() for each in self.rejects]
        if found:
            found.append(warning("bad_row.total", count=self.left_out, left=self.rows, file=self.rejects[0].file))
        if count := self._counts["cut"]:
            found.append(warning("row_too_long.cut", count=count, limit=self.limit, longest=self.longest))
        if count := self._counts["image_cut"]:
            found.append(warning("row_too_long.images", count=count, limit=self.limit, longest=self.longest))
        if count := self._counts["pairs"]:
            found.append(warning("unused_preferences.any", count=count))
        if count := self._counts["special"]:
            found.append(warning("special_token.any", count=count, **self._first["special"]))
        if count := self._counts["reasoning"]:
            found.append(warning("prompt_mismatch.reasoning", count=count, **self._first["reasoning"]))
        return found
