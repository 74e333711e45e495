"""All of a job's data: each source at its count or weight, and the identity rows."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from webui.core.i18n import Words
from webui.core.problems import Problem, ProblemError, error
from webui.data import identity, reading, sources
from webui.data.images import Keep
from webui.data.layouts import Conversation
from webui.data.options import DataOptions
from webui.data.reading import Account
from webui.data.rejects import Reject

SAMPLE = Path(__file__).with_name("sample.csv")
# How much of each source the page, and a job's admission, look at.
GLANCE_ROWS, _GLANCE_CHARACTERS = 20_000, 20_000_000
_IDENTITY_SHARE, _IDENTITY_ROWS = 0.1, (100, 1000)
_ROWS_NAMED = 5

Accounts = list[Account]
_Reader = Callable[[DataOptions, Account], Iterable[Conversation | Reject]]


@dataclass
class Dataset:
    """The beginning of each source, in memory. For most files that is all of it."""

    rows: list[Conversation]
    accounts: Accounts

    @property
    def is_whole(self) -> bool:
        return all(each.is_whole for each in self.accounts)


def summary(accounts: Accounts, words: Words) -> list[str]:
    lines = []
    for each in accounts:
        is_identity = each.file == identity.FILE and each.files == 0
        text = words("ui.data.identity", count=each.taken) if is_identity else each.summary(words)
        lines.append(f"{each.file}: {text}" if not is_identity and (len(accounts) > 1 or "/" in each.file) else text)
    return lines


def warnings(accounts: Accounts, limit: int | None = _ROWS_NAMED) -> list[Problem]:
    return [found for each in accounts for found in each.warnings(limit)]


def _share(rows: Iterable[Conversation], count: int, wanted: int, seed: int) -> Iterator[Conversation]:
    """Exactly `wanted` of `count` rows, in their order. No row comes twice before all have come once."""
    times, extra = divmod(wanted, count)
    chance = random.Random(seed).random
    for left, row in zip(range(count, 0, -1), rows, strict=False):
        picked = chance() * left < extra
        extra -= picked
        for _ in range(times + picked):
            yield row


def _source_rows(
    options: DataOptions, account: Account, read: _Reader, on_reject: Callable[[Reject], object]
) -> Iterator[Conversation]:
    def good() -> Iterator[Conversation]:
        for row in read(options, account):
            if isinstance(row, Reject):
                on_reject(row)
            else:
                yield row
        account.judge(options.skip_bad_rows)

    if (amount := options.data_rows) is None:
        yield from good()
        return
    count = sum(1 for _ in good())  # a pass of its own, so that no row need be held
    account.taken = round(count * float(amount[:-1])) if amount.endswith("x") else int(amount)
    again = (row for row in read(options, Account("")) if isinstance(row, Conversation))
    yield from _share(again, max(1, count), account.taken, options.seed)


def _sources(options: DataOptions) -> list[DataOptions]:
    return [options] * bool(options.data) + [sources.mixed_in(options, entry) for entry in options.mix]


def _rows(
    options: DataOptions, accounts: Accounts, read: _Reader, on_reject: Callable[[Reject], object]
) -> Iterator[Conversation]:
    total = 0
    for each in _sources(options):
        accounts.append(Account(each.data))
        try:
            for row in _source_rows(each, accounts[-1], read, on_reject):
                total += 1
                yield row.with_system(options.system)
        except ProblemError as refused:
            if each is options or refused.problem.code not in ("ambiguous_columns", "ambiguous_part"):
                raise
            raise error("invalid_option.mix", cause=refused.problem) from refused
    if taught := identity.identity_rows(options):
        least, most = _IDENTITY_ROWS
        wanted = options.identity_rows or min(most, max(least, round(_IDENTITY_SHARE * total)))
        accounts.append(Account(identity.FILE, files=0, rows=len(taught), taken=wanted))
        yield from (row.with_system(options.system) for row in _share(taught, len(taught), wanted, options.seed))


def stream(
    options: DataOptions,
    accounts: Accounts,
    on_reject: Callable[[Reject], object] = lambda _: None,
    keep: Keep | None = None,
) -> Iterator[Conversation]:
    """Every row, one at a time. `accounts` fills as it goes."""
    return _rows(options, accounts, lambda each, account: reading.read(each, account, keep), on_reject)


def all_rejects(options: DataOptions) -> Iterator[Reject]:
    for each in _sources(options):
        yield from (row for row in reading.read(each, Account("")) if isinstance(row, Reject))


def glance(options: DataOptions, keep: Keep | None = None) -> Dataset:
    """Takes seconds, however large the files are."""

    def beginning(each: DataOptions, account: Account) -> Iterator[Conversation | Reject]:
        size = 0
        for number, row in enumerate(reading.read(each, account, keep), 1):
            yield row
            size += len(row.row) if isinstance(row, Reject) else row.characters + sum(map(len, row.images))
            if number > GLANCE_ROWS or size > _GLANCE_CHARACTERS:
                account.is_whole = False
                return

    accounts: Accounts = []
    rows: list[Conversation] = []
    for row in _rows(options, accounts, beginning, lambda _: None):
        if len(rows) < 10 * GLANCE_ROWS:
            rows.append(row)
        else:  # a huge count or weight
            accounts[-1].is_whole = False
    return Dataset(rows, accounts)


def with_fix(refusal: ProblemError, spec: DataOptions) -> ProblemError:
    if refusal.problem.key == "bad_row.many":
        refusal.problem = refusal.problem.with_action(spec.changed(skip_bad_rows=True))
    return refusal


def held_out_source(options: DataOptions) -> DataOptions | None:
    """The options that read `eval_data`, which is taken to have the main file's columns."""
    if not options.eval_data:
        return None
    alike = options.model_dump(include={"prompt_column", "answer_column", "raw_text", "system"})
    return sources.mixed_in(options, options.eval_data).changed(**alike)
