"""Rows as one model's examples, with an account of what its template and the length limit did to them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Protocol

from webui.core.problems import Problem, warning
from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.report.rejects import Reject
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.system.machine import cores

_WINDOW_TOKENS = 4096  # of raw text, unless the user sets a length limit
_REJECTS_NAMED = 5
_ROWS_AT_ONCE = 64
_MAX_THREADS = 4  # the template and the accounting run in Python, one thread at a time


def text_window(max_length: int | None, context: int) -> int:
    """Returns the length of the examples that raw text is divided into."""
    return min(max_length or _WINDOW_TOKENS, context)


class RowFormat(Protocol):
    """Which rows a training objective takes, and how they become examples."""

    uses_rejected_answers: bool  # if not, rows that have one are pointed out

    def examples(self, row: Conversation, chat: ChatFormat, window: int) -> list[Example]:
        """Returns the row's examples, not yet cut to the limit. Raises BadRow for a row that it does not take."""

    def is_usable(self, examples: list[Example]) -> bool:
        """Returns whether a row still teaches something, given those of its cut examples that carry a loss."""


class SupervisedRows:
    """Conversations whose answers are learned, and raw text."""

    uses_rejected_answers = False

    def examples(self, row: Conversation, chat: ChatFormat, window: int) -> list[Example]:
        if row.text:
            return chat.passages(row.text, window)  # raw text needs no cut: it goes on in another example
        examples = chat.examples(row)
        if not examples:
            raise BadRow("untrained")
        return examples

    def is_usable(self, examples: list[Example]) -> bool:
        return bool(examples)


class Tokenized:
    def __init__(
        self, chat: ChatFormat, limit: int, file: str, row_format: RowFormat | None = None, window: int | None = None
    ) -> None:
        """`file` is the name for rows that carry none. By default the rows are taken as supervised ones."""
        self.chat = chat
        self.limit = limit
        self._window = window or limit
        self.rows = 0
        self.left_out = 0
        self.longest = 0  # in tokens, before the cut
        self.too_long = 0  # rows, whether they were cut or left out
        self.last_length = 0  # the same, of the latest row
        self.rejects: list[Reject] = []  # the first ones
        self.can_stop = False  # some trained token ends a reply
        self.special_words: set[str] = set()  # in the answers
        self._file = file
        self._row_format = row_format or SupervisedRows()
        self._counts = Counter[str]()
        self._omissions: set[str] = set()
        self._first_seen: dict[str, dict[str, object]] = {}

    def whole(self, row: Conversation) -> list[Example]:
        """Returns the row's examples, uncut."""
        return self._row_format.examples(row, self.chat, self._window)

    def add(self, row: Conversation) -> list[Example] | Reject:
        """Returns the row's examples, cut to the limit, or why the row is left out."""
        return self._add(row, partial(self.whole, row))

    def add_each(self, rows: Iterable[Conversation]) -> Iterator[tuple[Conversation, list[Example] | Reject]]:
        """Yields each row with what `add` returns for it. Only a tokenizer written in Rust lets several threads run."""
        remaining = iter(rows)
        if self.chat.backend is None:
            yield from ((row, self.add(row)) for row in remaining)
            return
        with ThreadPoolExecutor(min(cores(), _MAX_THREADS)) as threads:
            while some := list(islice(remaining, _ROWS_AT_ONCE)):
                for row, uncut in [(row, threads.submit(self.whole, row)) for row in some]:
                    yield row, self._add(row, uncut.result)

    def _add(self, row: Conversation, get_uncut: Callable[[], list[Example]]) -> list[Example] | Reject:
        try:
            examples = self._cut(get_uncut())
        except BadRow as bad_row:
            return self._reject(row, bad_row)
        self.rows += 1
        if not self.can_stop:
            self.can_stop = any(not set(example.labels).isdisjoint(self.chat.stop_ids) for example in examples)
        if row.rejected is not None and not self._row_format.uses_rejected_answers:
            self._note("pairs", row)
        if self.last_length > self.limit:
            self._note("cut", row)
        if token := self.chat.special_text(row):
            self._note("special", row, token=token)
            for message in row.messages:
                if message["role"] == "assistant":
                    self.special_words |= self.chat.special_words(message["content"])
        if self.chat.drops_reasoning(row):
            self._note("reasoning", row)
        for omission in set().union(*(example.omissions for example in examples)):
            self._note(omission, row)
            self._omissions.add(omission)
        return examples

    def _cut(self, uncut: list[Example]) -> list[Example]:
        self.last_length = max(len(example.ids) for example in uncut)
        self.longest = max(self.longest, self.last_length)
        self.too_long += self.last_length > self.limit
        cut = [example.cut(self.limit) for example in uncut]
        examples = [example for example in cut if example.has_loss]
        if not self._row_format.is_usable(examples):
            raise BadRow("too_long", limit=self.limit)
        return examples

    def _reject(self, row: Conversation, bad_row: BadRow) -> Reject:
        self.left_out += 1
        if bad_row.reason == "image_cut":
            self._note("image_cut", row)
        text = " | ".join(filter(None, row.texts))
        reject = Reject.of(row.file or self._file, row.line, bad_row, text)
        if self.left_out <= _REJECTS_NAMED:
            self.rejects.append(reject)
        return reject

    def _note(self, finding: str, row: Conversation, **params: object) -> None:
        self._counts[finding] += 1
        self._first_seen.setdefault(finding, {"file": row.file or self._file, "line": row.line} | params)

    def warnings(self) -> list[Problem]:
        found = [reject.problem() for reject in self.rejects]
        if found:
            found.append(warning("bad_row.total", count=self.left_out, left=self.rows, file=self.rejects[0].file))
        if count := self._counts["cut"]:
            found.append(warning("row_too_long.cut", count=count, limit=self.limit, longest=self.longest))
        if count := self._counts["image_cut"]:
            found.append(warning("row_too_long.images", count=count, limit=self.limit, longest=self.longest))
        if count := self._counts["pairs"]:
            found.append(warning("unused_preferences.any", count=count))
        if count := self._counts["special"]:
            found.append(warning("special_token.any", count=count, **self._first_seen["special"]))
        if count := self._counts["reasoning"]:
            found.append(warning("prompt_mismatch.reasoning", count=count, **self._first_seen["reasoning"]))
        for omission in sorted(self._omissions):
            found.append(warning(f"unused_data.{omission}", count=self._counts[omission], **self._first_seen[omission]))
        return found
