"""All of a job's data: each source at its count or weight, and the identity rows."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from webui.core.i18n import Translator
from webui.core.problems import Problem, ProblemError, error
from webui.data import identity, reading
from webui.data.conversation import Conversation
from webui.data.images import StoreImage
from webui.data.options import ColumnOptions, DataOptions, ReadingOptions
from webui.data.report.account import LoadReport
from webui.data.report.rejects import Reject
from webui.data.sources import opening

SAMPLE = Path(__file__).with_name("sample.csv")
STARTERS = Path(__file__).with_name("starters")  # more samples

# How much of each source the page, and a job's admission, look at.
BEGINNING_ROWS = 20_000
_BEGINNING_CHARACTERS = 20_000_000
_BEGINNING_ROWS_KEPT = 10 * BEGINNING_ROWS  # in all: a huge count or weight repeats the rows that were read

_IDENTITY_SHARE = 0.1
_MIN_IDENTITY_ROWS = 100
_MAX_IDENTITY_ROWS = 1000
_ROWS_NAMED = 5

Accounts = list[LoadReport]
_Reader = Callable[[DataOptions, LoadReport], Iterable[Conversation | Reject]]
_OnReject = Callable[[Reject], object]


@dataclass
class Dataset:
    """The beginning of each source, in memory. For most files that is all of it."""

    rows: list[Conversation]
    accounts: Accounts

    @property
    def is_whole(self) -> bool:
        return all(account.is_whole for account in self.accounts)


def stream(
    options: DataOptions, accounts: Accounts, on_reject: _OnReject = lambda _: None, keep: StoreImage | None = None
) -> Iterator[Conversation]:
    """Yields every row, one at a time, and appends an account of each source to `accounts` as it goes."""
    return _rows(options, accounts, partial(reading.read, keep=keep), on_reject)


def read_beginning(options: DataOptions, keep: StoreImage | None = None) -> Dataset:
    """Reads the beginning of each source. It takes seconds, however large the files are."""
    accounts: Accounts = []
    rows: list[Conversation] = []
    for row in _rows(options, accounts, partial(_read_beginning, keep=keep), on_reject=lambda _: None):
        if len(rows) < _BEGINNING_ROWS_KEPT:
            rows.append(row)
        else:
            accounts[-1].is_whole = False
    return Dataset(rows, accounts)


def all_rejects(options: DataOptions) -> Iterator[Reject]:
    for source in _sources(options):
        for row in reading.read(source, LoadReport("")):
            if isinstance(row, Reject):
                yield row


def held_out_source(options: DataOptions) -> DataOptions | None:
    """Returns the options that read `eval_data`, which is taken to have the main file's columns."""
    if not options.eval_data:
        return None
    inherited = options.model_dump(include={*ColumnOptions.model_fields, "raw_text", "system"})
    return opening.mixed_in(options, options.eval_data).changed(**inherited)


def summary(accounts: Accounts, words: Translator) -> list[str]:
    """Returns a line for each source that says how it was understood."""
    lines = []
    for account in accounts:
        if account.file == identity.FILE and account.files == 0:
            lines.append(words("ui.data.identity", count=account.taken))
        elif len(accounts) > 1 or "/" in account.file:
            lines.append(f"{account.file}: {account.summary(words)}")
        else:
            lines.append(account.summary(words))
    return lines


def warnings(accounts: Accounts, limit: int | None = _ROWS_NAMED) -> list[Problem]:
    problems = []
    for account in accounts:
        for problem in account.warnings(limit):
            origin = {"is_mixed_in": True} if account.is_mixed_in else {}
            problems.append(problem.model_copy(update={"params": problem.params | origin}))
    return problems


def with_fix(refusal: ProblemError, spec: ReadingOptions) -> ProblemError:
    """Returns the refusal, with an offer to skip the bad rows if that would help."""
    if refusal.problem.key == "bad_row.many":
        refusal.problem = refusal.problem.with_action(spec.changed(skip_bad_rows=True))
    return refusal


def _sources(options: DataOptions) -> list[DataOptions]:
    """Returns the options that read each source. Those of the main source are `options` itself."""
    mixed = [opening.mixed_in(options, entry) for entry in options.mix]
    return [options, *mixed] if options.data else mixed


def _rows(options: DataOptions, accounts: Accounts, read: _Reader, on_reject: _OnReject) -> Iterator[Conversation]:
    total = 0
    for source in _sources(options):
        account = LoadReport(source.data, is_mixed_in=source is not options)
        accounts.append(account)
        try:
            for row in _source_rows(source, account, read, on_reject):
                total += 1
                yield row.with_system(options.system)
        except ProblemError as refusal:
            # The options that settle an ambiguity apply to the main source only, so another needs other advice.
            is_ambiguous = refusal.problem.code in ("ambiguous_columns", "ambiguous_part")
            if is_ambiguous and source is not options:
                raise error("invalid_option.mix", cause=refusal.problem) from refusal
            raise
    for row in _identity_rows(options, accounts, other_rows=total):
        yield row.with_system(options.system)


def _source_rows(
    options: DataOptions, account: LoadReport, read: _Reader, on_reject: _OnReject
) -> Iterator[Conversation]:
    """Yields one source's usable rows, at its count or weight."""

    def usable_rows() -> Iterator[Conversation]:
        for row in read(options, account):
            if isinstance(row, Reject):
                on_reject(row)
            else:
                yield row
        account.require_usable(options.skip_bad_rows)

    amount = options.data_rows
    if amount is None:
        yield from usable_rows()
        return
    count = sum(1 for _ in usable_rows())  # a pass of its own, so that no row need be held
    if amount.endswith("x"):
        weight = float(amount.removesuffix("x"))
        account.taken = round(count * weight)
    else:
        account.taken = int(amount)
    second_pass = (row for row in read(options, LoadReport("")) if isinstance(row, Conversation))
    yield from _resample(second_pass, max(1, count), account.taken, options.seed)


def _identity_rows(options: DataOptions, accounts: Accounts, other_rows: int) -> Iterator[Conversation]:
    rows = identity.identity_rows(options)
    if not rows:
        return
    share = round(_IDENTITY_SHARE * other_rows)
    wanted = options.identity_rows or min(_MAX_IDENTITY_ROWS, max(_MIN_IDENTITY_ROWS, share))
    accounts.append(LoadReport(identity.FILE, files=0, rows=len(rows), taken=wanted))
    yield from _resample(rows, len(rows), wanted, options.seed)


def _resample(rows: Iterable[Conversation], count: int, wanted: int, seed: int) -> Iterator[Conversation]:
    """Yields exactly `wanted` of `count` rows, in their order. Any two rows come equally often, give or take one."""
    copies_of_all, extra_copies_left = divmod(wanted, count)
    generator = random.Random(seed)
    for rows_left, row in zip(range(count, 0, -1), rows, strict=False):
        copies = copies_of_all
        if generator.random() * rows_left < extra_copies_left:  # selection sampling (Knuth's algorithm S)
            copies += 1
            extra_copies_left -= 1
        for _ in range(copies):
            yield row


def _read_beginning(
    options: DataOptions, account: LoadReport, keep: StoreImage | None
) -> Iterator[Conversation | Reject]:
    characters = 0
    for number, row in enumerate(reading.read(options, account, keep), 1):
        yield row
        if isinstance(row, Reject):
            characters += len(row.row)
        else:
            characters += row.characters + sum(map(len, row.images))
        if number > BEGINNING_ROWS or characters > _BEGINNING_CHARACTERS:
            account.is_whole = False
            return
