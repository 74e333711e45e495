"""What `tuneproof data` prints."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import typer

from webui.cli import terminal
from webui.core.i18n import Words
from webui.core.problems import error
from webui.data import dataset
from webui.data.rejects import Reject, csv_header, csv_line
from webui.data.survey import survey
from webui.kinds.train.preview import Preview, Span, preview
from webui.kinds.train.spec import PreviewOptions, TrainSpec


def _sequence(spans: list[Span], limit: int, words: Words) -> str:
    """Brackets mark what is trained, so that it shows without colour too."""
    text, was_trained, was_cut = "", False, False
    for span in spans:
        trained = span.trained and not span.cut
        text += "" if trained == was_trained else "⟦" if trained else "⟧"
        text += f" ✂ {words('ui.preview.cut', limit=limit)} " * (span.cut and not was_cut)
        shown = f" {words('ui.preview.skipped', count=span.skipped)} " if span.skipped else span.text
        text += typer.style(terminal.printable(shown), fg="green" if trained else None, bold=span.special, dim=span.cut)
        was_trained, was_cut = trained, span.cut
    return text + "⟧" * was_trained


def _preview_lines(tokens: Preview, words: Words) -> Iterator[str]:
    for row in tokens.rows:
        why = words(f"ui.preview.why.{row.why}")
        yield "\n" + words("ui.preview.row", **row.model_dump(exclude={"sequences"}) | {"why": why})
        yield from (_sequence(spans, tokens.limit, words) for spans in row.sequences)
    yield "\n" + words("ui.preview.advice", **tokens.model_dump(include={"median", "longest", "suggested", "limit"}))
    if tokens.is_sample:
        yield words("ui.preview.sample", count=tokens.measured)
    yield from terminal.describe(tokens.problems, words)


def _read_all(options: PreviewOptions, dump: bool, rejects: Path | None, words: Words) -> dataset.Accounts:
    accounts: dataset.Accounts = []
    with ExitStack() as stack:
        try:
            file = rejects and stack.enter_context(rejects.open("x", encoding="utf-8", newline=""))
        except OSError as cause:
            raise error("no_report.unwritable", path=rejects, cause=cause.strerror) from cause

        def note(reject: Reject) -> None:
            if file:
                file.write(csv_line(reject, words))

        if file:
            file.write(csv_header(words))
        for row in dataset.stream(options, accounts, note):
            if dump:
                print(json.dumps(row.as_openai(), ensure_ascii=False))
    return accounts


def estimate(spec: TrainSpec, words: Words, as_json: bool) -> None:
    """What `train --estimate` prints."""
    tokens = preview(PreviewOptions(**spec.model_dump(include={*PreviewOptions.model_fields})))
    found = tokens.fit(spec)
    commands = [f"{words('ui.job.node', rank=rank)}: {each}" for rank, each in enumerate(spec.node_commands())]
    typer.echo("\n".join([*found.lines(words), *commands]), err=as_json)
    if as_json:
        metrics = {"estimated_bytes": found.needed_bytes, "serving_bytes": found.serving_bytes}
        problems = [each.public(words) for each in found.notes(spec)]
        terminal.print_json({"status": "succeeded", "metrics": metrics, "problems": problems})


def report(options: PreviewOptions, words: Words, *, dump: bool, as_json: bool, rejects: Path | None) -> None:
    """The first look takes seconds. A large file is then read to its end, for the counts."""

    def say(text: str) -> None:
        typer.echo(text, err=dump or as_json)

    def account(accounts: dataset.Accounts) -> None:
        say("\n".join([*dataset.summary(accounts, words), *terminal.describe(dataset.warnings(accounts, None), words)]))

    data = dataset.glance(options.changed(skip_bad_rows=True) if rejects else options)
    account(data.accounts)
    found = None if dump else survey(data, options)
    if found:
        say("\n".join(f"{'!' if odd else '✓'} {terminal.printable(text)}" for odd, text in found.findings(words)))
    tokens = preview(options) if options.model else None
    if tokens:
        say("\n".join(_preview_lines(tokens, words)))
    accounts = _read_all(options, dump, rejects, words) if dump or rejects or not data.is_whole else data.accounts
    if not data.is_whole:
        account(accounts)
    if as_json and found:
        metrics: dict[str, Any] = {
            "rows": sum(each.rows if each.taken is None else each.taken for each in accounts),
            "left_out": sum(each.left_out for each in accounts),
            **{name: len(getattr(found, name)) for name in ("duplicates", "conflicts", "overlap")},
        }
        if tokens:
            metrics |= {"longest_tokens": tokens.longest, "suggested_max_length": tokens.suggested}
        problems = dataset.warnings(accounts, None) + (tokens.problems if tokens else [])
        terminal.print_json(
            {"status": "succeeded", "metrics": metrics, "problems": [p.public(words) for p in problems]}
        )
