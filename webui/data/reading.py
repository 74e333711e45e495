"""One source as a stream of conversations, with an account of how it was read and of every row left out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from webui.core.i18n import Words
from webui.core.problems import Problem, error, warning
from webui.data import columns, formats, images, limits
from webui.data.layouts import Conversation, Layout, to_conversation
from webui.data.options import DataOptions
from webui.data.records import BadRow, Record, beginning
from webui.data.rejects import Reject
from webui.data.sources import Source, open_source

MAX_BAD_SHARE = 0.2
_REJECTS_KEPT = 1000
_ROWS_FOR_NAMES = 1000


@dataclass
class Account:
    file: str
    layout: Layout = field(default_factory=Layout)
    found: formats.Found = field(default_factory=formats.Found)
    files: int = 1
    rows: int = 0
    left_out: int = 0
    rejects: list[Reject] = field(default_factory=list)  # the first ones
    is_whole: bool = True  # else only the file's beginning was read
    taken: int | None = None  # where a count or weight was given

    def note(self, row: Conversation | Reject) -> None:
        if isinstance(row, Conversation):
            self.rows += 1
        else:
            self.left_out += 1
            self.rejects += [row] * (self.left_out <= _REJECTS_KEPT)

    def summary(self, words: Words) -> str:
        """How the file was understood, so that no guess is silent."""
        layout, found = self.layout, self.found
        kind = "table" if layout.answer else "text" if layout.prompt else "chats"
        parts = [words(f"ui.data.{kind}", rows=self.rows, prompt=layout.prompt, answer=layout.answer)]
        parts += [words("ui.data.beginning")] * (not self.is_whole)
        parts += [words("ui.data.sheet", name=found.sheet)] * bool(found.sheet)
        parts += [words("ui.data.files", count=self.files)] * (self.files > 1)
        parts += [words("ui.data.encoding", name=found.encoding)] * (not (found.encoding or "utf").startswith("utf"))
        return " ".join(parts + ([] if self.taken is None else [words("ui.data.taken", count=self.taken)]))

    def warnings(self, limit: int | None) -> list[Problem]:
        found = [each.problem() for each in self.rejects[:limit]]
        if self.left_out:
            found.append(warning("bad_row.total", count=self.left_out, left=self.rows, file=self.file))
        return found

    def judge(self, skip_bad_rows: bool) -> None:
        """Stop and ask if much of what was read is bad."""
        total = self.rows + self.left_out
        if not total:
            raise error("no_rows.empty", file=self.file)
        is_hopeless = not self.rows and (self.is_whole or not skip_bad_rows)
        if is_hopeless or (self.left_out > max(2, MAX_BAD_SHARE * total) and not skip_bad_rows):
            key = "no_rows.all_bad" if is_hopeless else "bad_row.many"
            raise error(key, file=self.file, count=self.left_out, total=total, first=self.rejects[0].problem())


def _column_names(records: list[Record]) -> list[str]:
    """In the file's order and first spelling, without keys that only a stray row has."""
    rows = [record.value for record in records if isinstance(record.value, dict)]
    counts = Counter(columns.normal(name) for row in rows for name in row)
    spelling: dict[str, str] = {}
    for name in (name for row in rows for name in row):
        spelling.setdefault(columns.normal(name), name.encode("utf-8", "replace").decode())
    return [name for key, name in spelling.items() if counts[key] >= len(rows) / 10]


def _layout(names: list[str], options: DataOptions, file: str) -> Layout:
    named = options.prompt_column or options.answer_column
    if options.raw_text or (not named and columns.is_raw_text(names)):
        return Layout(columns.choose_text(names, options.prompt_column, file))
    if not named and (not names or columns.are_chats(names)):
        return Layout()
    return Layout(*columns.choose(names, options.prompt_column, options.answer_column, file))


def _records(source: Source, name: str, file: str, options: DataOptions, account: Account) -> Iterator[Record]:
    limits.check_size(file, size := source.tree.size(name) or 0)
    with source.tree.open(name) as stream:
        for record in formats.read_records(stream, size, file, options.changed(data_part=source.sheet), account.found):
            if source.entry and isinstance(record.value, dict):
                record = replace(record, value=source.entry.rename(record.value), raw=record.quote())
            yield record


def read(options: DataOptions, account: Account, keep: images.Keep | None = None) -> Iterator[Conversation | Reject]:
    """Fills in the account as it goes. Without `keep`, images are found but not read."""
    with open_source(options.data, options.data_part) as source:
        account.file, account.files = source.title, len(source.names)
        for name in source.names:
            file = source.title if account.files == 1 else f"{source.title}/{name}"
            find_image = partial(images.locate, tree=source.tree, beside=name, keep=keep)
            with closing(_records(source, name, file, options, account)) as records:  # type: ignore[type-var]
                head = beginning(records, _ROWS_FOR_NAMES, lambda record: len(record.quote()))
                if head:
                    account.layout = _layout(_column_names(head), options, file)
                for record in chain(head, records):
                    row: Conversation | Reject
                    try:
                        if isinstance(record.value, BadRow):
                            raise record.value
                        row = to_conversation(record.value, account.layout, find_image)
                        row.file, row.line = file, record.line
                    except BadRow as bad:
                        row = Reject.of(file, record.line, bad, record.quote())
                    account.note(row)
                    yield row
