"""One source as a stream of conversations, with an account of how it was read and of every row left out."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from webui.core.i18n import Words
from webui.core.problems import Problem, error, warning
from webui.data import columns, formats, images, layouts, limits
from webui.data.conversation import Conversation
from webui.data.layouts.chats import Chats
from webui.data.layouts.layout import FindImage, Layout
from webui.data.options import DataOptions
from webui.data.records import BadRow, Record, beginning
from webui.data.rejects import Reject
from webui.data.sources import Source, open_source
from webui.data.text import without_surrogates

MAX_BAD_SHARE = 0.2
_BAD_ROWS_ALWAYS_ALLOWED = 2  # however small the file is
_REJECTS_KEPT = 1000
_ROWS_FOR_NAMES = 1000
_STRAY_KEY_RARITY = 10  # a key that fewer than one row in this many has is not a column


@dataclass
class Account:
    """How one source was understood, and how many of its rows were usable."""

    file: str
    layout: Layout = field(default_factory=Chats)
    found: formats.Found = field(default_factory=formats.Found)
    files: int = 1
    rows: int = 0
    left_out: int = 0
    rejects: list[Reject] = field(default_factory=list)  # the first ones
    is_whole: bool = True  # else only the file's beginning was read
    taken: int | None = None  # where a count or weight was given

    def count(self, row: Conversation | Reject) -> None:
        if isinstance(row, Conversation):
            self.rows += 1
            return
        self.left_out += 1
        if self.left_out <= _REJECTS_KEPT:
            self.rejects.append(row)

    def summary(self, words: Words) -> str:
        """Says how the file was understood, so that no guess is silent."""
        sentences = [self.layout.describe(self.rows, words)]
        if not self.is_whole:
            sentences.append(words("ui.data.beginning"))
        if self.found.sheet:
            sentences.append(words("ui.data.sheet", name=self.found.sheet))
        if self.files > 1:
            sentences.append(words("ui.data.files", count=self.files))
        if self.found.encoding and not self.found.encoding.startswith("utf"):
            sentences.append(words("ui.data.encoding", name=self.found.encoding))
        if self.taken is not None:
            sentences.append(words("ui.data.taken", count=self.taken))
        return " ".join(sentences)

    def warnings(self, limit: int | None) -> list[Problem]:
        """Returns a warning for each of the first `limit` rows left out, and one with their total."""
        problems = [reject.problem() for reject in self.rejects[:limit]]
        if self.left_out:
            problems.append(warning("bad_row.total", count=self.left_out, left=self.rows, file=self.file))
        return problems

    def require_usable(self, skip_bad_rows: bool) -> None:
        """Raises a `ProblemError` if the source is empty, or if too much of what was read is bad."""
        total = self.rows + self.left_out
        if not total:
            raise error("no_rows.empty", file=self.file)
        good_rows_may_follow = skip_bad_rows and not self.is_whole
        allowed = max(_BAD_ROWS_ALWAYS_ALLOWED, MAX_BAD_SHARE * total)
        if not self.rows and not good_rows_may_follow:
            key = "no_rows.all_bad"
        elif self.left_out > allowed and not skip_bad_rows:
            key = "bad_row.many"
        else:
            return
        raise error(key, file=self.file, count=self.left_out, total=total, first=self.rejects[0].problem())


def read(
    options: DataOptions, account: Account, keep: images.StoreImage | None = None
) -> Iterator[Conversation | Reject]:
    """Yields the rows, and fills in the account as it goes. Without `keep`, images are found but not read."""
    with open_source(options.data, options.data_part) as source:
        account.file = source.title
        account.files = len(source.names)
        for name in source.names:
            file = source.title if account.files == 1 else f"{source.title}/{name}"
            find_image = partial(images.locate, tree=source.tree, beside=name, keep=keep)
            with closing(_records(source, name, file, options, account.found)) as records:
                head = beginning(records, _ROWS_FOR_NAMES, lambda record: len(record.quote()))
                if head:
                    account.layout = layouts.detect(_column_names(head), options, file)
                for record in chain(head, records):
                    row = _to_row(record, account.layout, find_image, file)
                    account.count(row)
                    yield row


def _records(
    source: Source, name: str, file: str, options: DataOptions, found: formats.Found
) -> Generator[Record, None, None]:
    """Yields the records of one file, which is `name` in the source's tree and `file` in messages."""
    size = source.tree.size(name) or 0
    limits.check_size(file, size)
    with source.tree.open(name) as stream:
        file_options = options.changed(data_part=source.sheet)
        for record in formats.read_records(stream, size, file, file_options, found):
            if source.entry and isinstance(record.value, dict):
                record = replace(record, value=source.entry.rename(record.value), raw=record.quote())
            yield record


def _column_names(records: list[Record]) -> list[str]:
    """Returns the names in the file's order and first spelling, without keys that only a stray row has."""
    rows = [record.value for record in records if isinstance(record.value, dict)]
    counts = Counter[str]()
    spellings: dict[str, str] = {}
    for row in rows:
        for name in row:
            key = columns.normal(name)
            counts[key] += 1
            spellings.setdefault(key, name)
    least = len(rows) / _STRAY_KEY_RARITY
    return [without_surrogates(name) for key, name in spellings.items() if counts[key] >= least]


def _to_row(record: Record, layout: Layout, find_image: FindImage, file: str) -> Conversation | Reject:
    if isinstance(record.value, BadRow):
        return Reject.of(file, record.line, record.value, record.quote())
    try:
        row = layouts.to_conversation(record.value, layout, find_image)
    except BadRow as bad:
        return Reject.of(file, record.line, bad, record.quote())
    row.file = file
    row.line = record.line
    return row
