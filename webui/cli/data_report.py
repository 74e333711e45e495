"""What `tuneproof data` and `tuneproof train --estimate` print."""

import json
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TextIO

import typer

from webui.cli import terminal
from webui.core.i18n import Translator
from webui.core.problems import error
from webui.data import dataset
from webui.data.conversation import Conversation, shown_answer
from webui.data.report.notes import excerpt
from webui.data.report.rejects import Reject, csv_header, csv_line
from webui.data.report.survey import Survey, survey, survey_all
from webui.training.config import PreviewOptions, TrainSpec
from webui.training.rows.preview import Preview, Span, preview


def _marked_sequence(spans: list[Span], limit: int, words: Translator) -> str:
    """Returns a sequence's text. Brackets mark what is trained, so that it shows without colour too."""
    text = ""
    was_trained = False
    was_cut = False
    for span in spans:
        is_trained = span.trained and not span.cut
        if is_trained != was_trained:
            text += "⟦" if is_trained else "⟧"
        if span.cut and not was_cut:
            text += f" ✂ {words('ui.preview.cut', limit=limit)} "
        shown = f" {words('ui.preview.skipped', count=span.skipped)} " if span.skipped else span.text
        colour = "green" if is_trained else None
        text += typer.style(terminal.printable(shown), fg=colour, bold=span.special, dim=span.cut)
        was_trained = is_trained
        was_cut = span.cut
    if was_trained:
        text += "⟧"
    return text


def _preview_lines(tokens: Preview, words: Translator) -> Iterator[str]:
    for row in tokens.rows:
        why = words(f"ui.preview.why.{row.why}")
        yield ""
        yield words("ui.preview.row", why=why, file=row.file, line=row.line, trained=row.trained, tokens=row.tokens)
        for spans in row.sequences:
            yield _marked_sequence(spans, tokens.limit, words)
    yield ""
    yield words("ui.preview.advice", **tokens.model_dump(include={"median", "longest", "suggested", "limit"}))
    if tokens.is_sample:
        yield words("ui.preview.sample", count=tokens.measured)
    yield from terminal.describe(tokens.problems, words)


def _account_lines(accounts: dataset.Accounts, words: Translator) -> list[str]:
    summary = map(terminal.printable, dataset.summary(accounts, words))
    return [*summary, *terminal.describe(dataset.warnings(accounts, None), words)]


def _first_row_lines(rows: list[Conversation], words: Translator) -> Iterator[str]:
    for row in rows[:1]:
        texts = [row.text] if row.text else [row.messages[-2]["content"], shown_answer(row.messages[-1])]
        yield words("ui.data.first_row", row=terminal.printable(" → ".join(map(excerpt, texts))))


def _survey_lines(surveyed: Survey, words: Translator) -> Iterator[str]:
    for needs_a_look, text in surveyed.findings(words):
        mark = "!" if needs_a_look else "✓"
        yield f"{mark} {terminal.printable(text)}"


def _create(path: Path) -> TextIO:
    try:
        return path.open("x", encoding="utf-8", newline="")
    except OSError as cause:
        raise error("no_report.unwritable", path=path, cause=cause.strerror) from cause


def _all_rows(
    options: PreviewOptions, accounts: dataset.Accounts, rejects: Path | None, words: Translator
) -> Iterator[Conversation]:
    """Yields every row, and saves the rejects on the way."""
    with _create(rejects) if rejects else nullcontext() as rejects_file:

        def save_reject(reject: Reject) -> None:
            if rejects_file:
                rejects_file.write(csv_line(reject, words))

        if rejects_file:
            rejects_file.write(csv_header(words))
        yield from dataset.stream(options, accounts, save_reject)


def _json_report(
    accounts: dataset.Accounts, surveyed: Survey, tokens: Preview | None, words: Translator
) -> dict[str, Any]:
    metrics = {
        "rows": sum(account.rows if account.taken is None else account.taken for account in accounts),
        "left_out": sum(account.left_out for account in accounts),
        "duplicates": surveyed.duplicates.total,
        "conflicts": surveyed.conflicts.total,
        "overlap": surveyed.overlap.total,
    }
    problems = dataset.warnings(accounts, None)
    if tokens:
        metrics["longest_tokens"] = tokens.longest
        metrics["suggested_max_length"] = tokens.suggested
        metrics["tokenised_rows"] = tokens.measured
        problems = problems + tokens.problems
    return {
        "status": "succeeded",
        "metrics": metrics,
        "sources": [account.public() for account in accounts],
        "problems": [problem.public(words) for problem in problems],
    }


def print_report(
    options: PreviewOptions, words: Translator, *, dump: bool, as_json: bool, rejects: Path | None
) -> None:
    """Describes the data's beginning, which takes seconds, and then reads a large file to its end for the counts."""

    def say(lines: Iterable[str]) -> None:
        typer.echo("\n".join(lines), err=dump or as_json)

    beginning = dataset.read_beginning(options.changed(skip_bad_rows=True) if rejects else options)
    say([*_account_lines(beginning.accounts, words), *_first_row_lines(beginning.rows, words)])
    tokens = preview(options) if options.model else None
    if tokens:
        say([*_preview_lines(tokens, words), ""])

    accounts: dataset.Accounts = []
    surveyed = None
    if dump:
        for row in _all_rows(options, accounts, rejects, words):
            print(json.dumps(row.as_openai(), ensure_ascii=False))
    elif beginning.is_whole and not (rejects or options.eval_data):
        accounts = beginning.accounts
        surveyed = survey(beginning, options)
    else:
        surveyed = survey_all(_all_rows(options, accounts, rejects, words), options)
    if not beginning.is_whole:
        say(_account_lines(accounts, words))
    if surveyed:
        say(_survey_lines(surveyed, words))
    if as_json and surveyed:
        terminal.print_json(_json_report(accounts, surveyed, tokens, words))


def print_estimate(spec: TrainSpec, words: Translator, as_json: bool) -> None:
    """Says how the training would fit into this machine's memory."""
    options = PreviewOptions(**spec.model_dump(include=set(PreviewOptions.model_fields)))
    previewed = preview(options)
    pipeline = previewed.pipeline(spec)
    lines = [*pipeline.lines(words), pipeline.training.choices(words), previewed.about_base(words)]
    if spec.deploy:
        lines += [" · ".join(cells) for cells in pipeline.step_cells(words)]
    if note := pipeline.refusal or pipeline.way_note:
        lines += [note.message(words), note.fix(words)]
    typer.echo("\n".join(filter(None, [*lines, *terminal.node_lines(spec, words)])), err=as_json)
    if as_json:
        metrics = {"estimated_bytes": pipeline.training.needed_bytes, "serving_bytes": pipeline.serving_bytes}
        problems = [note.public(words) for note in pipeline.problems]
        steps = pipeline.public_steps()
        terminal.print_json({"status": "succeeded", "metrics": metrics, "steps": steps, "problems": problems})
