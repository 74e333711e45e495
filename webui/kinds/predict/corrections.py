"""From the review of the rows that a model was least sure of, to a file to train on."""

from dataclasses import replace
from pathlib import Path

from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.data.conversation import as_context
from webui.data.snapshot import job_rows
from webui.training.analysis import review


def corrected_file(
    job_folder: Path, name: str, decisions: list[review.Decision], workspace: Workspace
) -> review.DataVersion:
    """Writes the rows that the user has corrected or confirmed. The others are too likely to be wrong."""
    doubts = {doubt.index: doubt for doubt in review.read_doubts(job_folder)}
    asked = list(job_rows(job_folder))
    rows = []
    changed = 0
    for decision in decisions:
        if decision.choice == "drop":
            continue
        doubt = doubts.get(decision.index)
        if doubt is None or decision.index >= len(asked):
            raise error("no_rows.review_gone")
        if not review.is_usable(decision.typed_answer):
            raise error("bad_row.edited", file=Path(doubt.file).name, line=doubt.line)
        row = asked[decision.index]
        context = as_context(row.messages[:-1])
        rows.append(replace(row, messages=[*context, review.answer_message(decision.typed_answer)]))
        changed += decision.typed_answer != review.with_unix_lines(doubt.answer)
    if not rows:
        raise error("no_rows.nothing_confirmed")
    file = review.keep_rows(rows, f"{name}-corrections.jsonl", workspace)
    review.save_decisions(job_folder, decisions, file)
    return review.DataVersion(file=file, held_out_file=None, changed=changed, dropped=len(decisions) - len(rows))
