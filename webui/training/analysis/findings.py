"""What a finished training can tell the user beyond its losses: the rows to look at, and what to do next."""

from collections import Counter
from statistics import fmean

from webui.core.events import read_state
from webui.core.workspace import write_json
from webui.data.scorers.answers import are_labels, expected_answer
from webui.evaluation.baselines import PROMPTED, Baselines, compared
from webui.evaluation.confidence import Coverage, calibration_of
from webui.evaluation.outcome import BASE, Baseline, baseline_metrics
from webui.models.calibration import MIN_ROWS, Calibration
from webui.training.analysis.advice import Advice, advise, rare_labels
from webui.training.analysis.answering import Answerer, has_answer
from webui.training.analysis.label_errors import doubted_rows
from webui.training.analysis.review import save_doubts
from webui.training.analysis.scoring import TaskScore, task_scorer
from webui.training.config import NO_SCORE
from webui.training.distributed import process_group
from webui.training.objective import TrainingSetup
from webui.training.result import FINDINGS_FILE, Mistake, TrainResult
from webui.training.rows.prepare import Prepared
from webui.verify.recording.record import Untuned

_MISTAKES_KEPT = 8


def origin_of_answers(data: Prepared) -> TrainResult:
    """Returns which models wrote the rows' answers, if any did."""
    by_rows = [labeller for labeller, _ in data.labellers.most_common()]
    return TrainResult(
        labelled_by=list(dict.fromkeys(labeller.teacher for labeller in by_rows)),
        labelled_in=by_rows[0].job if by_rows else None,
        scores_agreement=any(row.teacher for row in data.held_out_rows),
    )


def save_findings(
    answerer: Answerer,
    score: TaskScore | None,
    setup: TrainingSetup,
    untuned: Untuned | None,
    metrics: dict[str, float | None],
) -> Calibration | None:
    """Every process that holds a part of the model must call it. Returns the calibration, for the model's card.

    A training that went on from a tuned model has no `untuned` one to ask.
    """
    data = setup.data
    plan = setup.plan
    run = setup.run
    scorer = task_scorer(data, plan)
    kept_step = int(metrics["steps"] or 0)
    doubts = []
    baselines = []
    with answerer.passes.scoring_as_in_training():
        if scorer and plan.objective.imitates_answers and plan.resolved.score != NO_SCORE:
            doubts = doubted_rows(answerer, scorer, setup, kept_step)
        if score and score.scored and score.scorer.needs_answer:
            baselines = _baselines(score, setup, untuned, metrics.get("base_score") or 0)
    calibration, mistakes = _calibrated(score) if score and score.scorer.has_one_right_wording else (None, [])
    if process_group.rank() != 0:
        return None
    save_doubts(run.folder, doubts)

    state = read_state(run.folder)
    run.events.metrics(state.metrics | baseline_metrics(baselines))
    losses = [(step, loss) for step, loss in state.curves.get("held_out", ()) if step <= kept_step]
    so_far = TrainResult.of(state)
    advice = advise(losses, len(data.held_out_rows), state.metrics.get("score"), _rare_labels(score, data))
    findings = TrainResult(
        baselines=baselines,
        was_tuned_before=untuned is None,
        coverage=Coverage.of(calibration, calibration.best_threshold()) if calibration else None,
        mistakes=mistakes,
        doubted_rows=len(doubts),
        advice=Advice(key="gamed") if so_far.may_be_gamed else advice,
    )
    if so_far.may_be_gamed:
        run.events.problem(so_far.gaming_warning())
    stored = so_far.model_dump(mode="json", exclude_unset=True) | findings.model_dump(mode="json", exclude_unset=True)
    if score:
        stored["metric"] = score.scorer.name
    write_json(run.folder / FINDINGS_FILE, stored)
    return calibration


def _calibrated(score: TaskScore) -> tuple[Calibration | None, list[Mistake]]:
    """Answers the scored rows to the end. Returns the calibration, and the commonest and surest of the mistakes."""
    judged = []
    mistakes = []
    for row, reply in sorted(score.replies(), key=lambda pair: -pair[1].logprob):
        is_right = not reply.is_cut and score.scorer.is_right(reply.text, row)
        judged.append((reply.logprob, is_right))
        if not is_right:
            mistakes.append(Mistake.of(row, reply.text))
    counts = Counter((mistake.wanted, mistake.reply) for mistake in mistakes)
    mistakes.sort(key=lambda mistake: -counts[mistake.wanted, mistake.reply])
    return calibration_of(judged) if len(judged) >= MIN_ROWS else None, mistakes[:_MISTAKES_KEPT]


def _baselines(score: TaskScore, setup: TrainingSetup, untuned: Untuned | None, base_score: float) -> list[Baseline]:
    """Scores the baselines on the rows that the tuned model was scored on."""
    setup.run.events.phase("baselines")
    scorer = score.scorer
    rows = [row for row, _ in score.scored]
    baselines = Baselines(scorer.scored_part(row) for _, row in setup.data.training_rows() if has_answer(row))
    replies = {name: timed.replies for name, timed in baselines.without_a_model(rows).items()}
    scores = {name: scorer.score_each(texts, rows) for name, texts in replies.items()}
    tuned_scores = [row_score for _, row_score in score.scored]
    if untuned is None:
        return compared(tuned_scores, scores)
    with untuned():
        prompted_rows = baselines.prompted(rows, score.form, score.example_characters)
        if prompted_rows and (prompted := score.answerer.prompted_replies(prompted_rows, scorer, score.form)):
            scores[PROMPTED] = scorer.score_each(prompted, rows)
        # The base was scored before training. Its score on each row is needed only if it is the best.
        if all(base_score > fmean(row_scores) for row_scores in scores.values()):
            scores[BASE] = [row_score for _, row_score in score.score_rows(is_tuned=False)]
    return compared(tuned_scores, scores)


def _rare_labels(score: TaskScore | None, data: Prepared) -> list[str]:
    if score is None or not score.scorer.needs_exact_reply or not score.wrong_answers:
        return []
    if not are_labels([row for row in data.probe_rows if has_answer(row)]):
        return []
    labels = Counter(expected_answer(row) for _, row in data.training_rows() if has_answer(row))
    do_answers_repeat = len(labels) <= labels.total() / 2
    return rare_labels(labels, score.wrong_answers) if do_answers_repeat else []
