"""The baselines of an evaluation. They learn from the rows that the model was trained on, if those are here."""

from collections.abc import Iterator
from pathlib import Path

from webui.admission.subject import Subject
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.reply_form import reply_form_of
from webui.data.scorers.scorer import Scorer
from webui.data.snapshot import job_rows
from webui.evaluation.baselines import NO_THINKING, PROMPTED, Baselines, compared
from webui.evaluation.outcome import BASE, Baseline
from webui.evaluation.responses import Asker, Responses
from webui.evaluation.statistics import unseen
from webui.models.provenance.lineage import training_folders
from webui.serve.protocol.requests import form_fields
from webui.verify.seen import seen_by


def _trained_rows(folder: Path, workspace: Workspace) -> Iterator[Conversation]:
    seen = seen_by(folder, workspace)
    for job in training_folders(folder, workspace):
        for row in job_rows(job):
            if len(row.messages) - 1 in row.trained_turns() and not row.is_bad and row in seen:
                yield row


class Untuned:
    def __init__(self, subject: Subject, rows: list[Conversation], scorer: Scorer, workspace: Workspace) -> None:
        self._rows = rows
        self._scorer = scorer
        trained_rows = _trained_rows(subject.folder, workspace) if subject.folder else ()
        self._baselines = Baselines(map(scorer.scored_part, trained_rows))
        self._form = reply_form_of(rows) or subject.card.reply_form

    def ask_with_examples(self, asker: Asker, needs_exact_reply: bool, max_tokens: int | None) -> Responses | None:
        """Returns None if there is nothing to tell the model, or if that does not fit its context."""
        rows = self._baselines.prompted(self._rows, self._form)
        if rows is None:
            return None
        fields = {}
        if asker.engine:  # another server may know neither
            fields = {"chat_template_kwargs": NO_THINKING, **(form_fields(self._form) if self._form else {})}
        responses = asker.replies(rows, needs_exact_reply, max_tokens, **fields)
        return None if None in responses.replies else responses

    def beside(self, tuned: Responses, own_base: Responses | None, were_seen: list[bool]) -> list[Baseline]:
        """Returns the baselines, the best first, on the rows that were not trained on."""
        if all(were_seen):
            return []
        by_name = {
            name: Responses(list(timed.replies), rows_per_second=len(timed.replies) / timed.seconds)
            for name, timed in self._baselines.without_a_model(self._rows).items()
        }
        if own_base and own_base.prompted:
            by_name[PROMPTED] = own_base.prompted
        if own_base:
            by_name[BASE] = own_base

        def scores(responses: Responses) -> list[float]:
            return unseen(self._scorer.score_each(responses.replies, self._rows), were_seen)

        baselines = compared(scores(tuned), {name: scores(responses) for name, responses in by_name.items()})
        for baseline in baselines:
            baseline.rows_per_second = by_name[baseline.name].rows_per_second
        return baselines
