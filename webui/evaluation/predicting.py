"""Ask a running model for replies together with their probabilities, and calibrate those on its held-out rows."""

from pathlib import Path

from pydantic import BaseModel

from webui.core.events import Run
from webui.core.problems import error, warning
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.scorers.answers import answer_text, expected_answer, reply_limit
from webui.data.scorers.registry import suggest
from webui.data.scorers.scorer import Scorer
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.evaluation.asking import Replier, in_parallel, prompt_of, text_after_reasoning
from webui.evaluation.confidence import calibration_of
from webui.models.calibration import MIN_ROWS, Calibration, Threshold, highest_target, rows_needed
from webui.models.folder import read_card
from webui.models.provenance.lineage import ancestry, training_folder
from webui.verify.seen import seen_by


class Prediction(BaseModel):
    text: str
    logprob: float
    is_cut: bool


def predict(replier: Replier, row: Conversation, max_tokens: int) -> Prediction | None:
    """Returns None if the prompt does not fit the context."""
    tools = row.tools if replier.facts.takes_tools else None
    answer = replier.answer(prompt_of(row), max_tokens, tools=tools, logprobs=True)
    if answer is None:
        return None
    text = answer_text(text_after_reasoning(answer), list(answer.calls.values()))
    return Prediction(text=text, logprob=answer.logprob, is_cut=answer.finish_reason == "length")


class Calibrator:
    """What is known of a model's confidence before it runs: the calibration on its card, and its held-out rows."""

    def __init__(self, folder: Path | None, workspace: Workspace) -> None:
        self._card = read_card(folder) if folder else None
        self._stored = self._card.calibration if self._card else None
        self._rows, self._scorer = _held_out_rows(folder, workspace) if folder else ([], None)

    def require_enough(self, target: float) -> None:
        """Raises unless there are enough rows to show this accuracy."""
        if self._scorer and not self._scorer.has_one_right_wording:
            raise error("no_calibration.free_text")
        rows = len(self._rows) or (self._stored.rows if self._stored else 0)
        if not rows:
            raise error("no_calibration.no_rows")
        if rows < rows_needed(target):
            facts = {"rows": rows, "needed": rows_needed(target), "target": _percent(target)}
            if highest := highest_target(rows):
                raise error("no_calibration.too_high", highest=highest, **facts)
            raise error("no_calibration.few_rows", **facts)
        if not self._rows and self._is_rounded:
            raise error("no_calibration.rounded")

    @property
    def _is_rounded(self) -> bool:
        """Whether its weights are coarser than those that the card's calibration was measured with."""
        return bool(self._card and (self._card.export or self._card.other_weights))

    def calibration(self, replier: Replier, run: Run, afresh: bool) -> Calibration | None:
        """Returns the card's, if that suits these weights. Else, or if asked to, it asks the held-out rows now."""
        scorer = self._scorer
        if self._stored and not afresh and not self._is_rounded:
            return self._stored
        if scorer is None or not scorer.has_one_right_wording or len(self._rows) < MIN_ROWS:
            return None if self._is_rounded else self._stored

        def judged(row: Conversation) -> tuple[float, bool] | None:
            answer = expected_answer(row)
            prediction = predict(replier, row, reply_limit(answer, len(answer.encode()), needs_exact_reply=False))
            if prediction is None:
                return None
            return prediction.logprob, not prediction.is_cut and scorer.is_right(prediction.text, row)

        run.events.phase("calibrating_confidence")
        return calibration_of(filter(None, in_parallel(judged, self._rows, run.events, replier.at_once)))

    def threshold(self, replier: Replier, target: float, run: Run) -> tuple[Calibration, Threshold | None]:
        """Finds it on the engine itself, so that it holds whatever a merge or a quantization has changed."""
        self.require_enough(target)
        calibration = self.calibration(replier, run, afresh=True)
        if not (calibration and calibration.rows):
            raise error("no_calibration.no_rows")
        if not self._rows:
            run.events.problem(warning("no_calibration.not_tried"))
        return calibration, calibration.threshold(target)


def out_of_reach(calibration: Calibration, target: float) -> dict[str, object]:
    """Returns the parameters of a problem that says so."""
    return {"target": _percent(target), "rows": calibration.rows, "score": len(calibration.right) / calibration.rows}


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _held_out_rows(folder: Path, workspace: Workspace) -> tuple[list[Conversation], Scorer | None]:
    """Those of one adapter's training say nothing of a model that combines several."""
    job = training_folder(folder, workspace)
    if job is None or any(len(read_card(ancestor).combined) > 1 for ancestor in ancestry(folder, workspace)):
        return [], None
    seen = seen_by(folder, workspace)
    rows = [row for row in job_rows(job, HELD_OUT_FILE) if row.messages and not row.is_bad and row not in seen]
    if not rows:
        return [], None
    scorer = suggest(rows)
    return [scorer.scored_part(row) for row in rows], scorer
