"""What a finished training can tell the user beyond its losses: the rows to look at, and what to do next."""

from collections import Counter
from statistics import fmean

from webui.core.events import State, read_state
from webui.core.workspace import write_json
from webui.data.scorers.answers import are_labels, expected_answer
from webui.evaluation.baselines import baseline_replies
from webui.evaluation.comparison import Comparison
from webui.training.analysis.advice import advise, rare_labels
from webui.training.analysis.answering import Answerer, has_answer
from webui.training.analysis.label_errors import doubted_rows
from webui.training.analysis.review import save_doubts
from webui.training.analysis.scoring import TaskScore, task_scorer
from webui.training.config import NO_SCORE
from webui.training.distributed import process_group
from webui.training.objective import TrainingSetup
from webui.training.result import FINDINGS_FILE, Baseline, TrainResult
from webui.training.rows.prepare import Prepared


def origin_of_answers(data: Prepared) -> TrainResult:
    """Returns which models wrote the rows' answers, if any did."""
    by_rows = [labeller for labeller, _ in data.labellers.most_common()]
    return TrainResult(
        labelled_by=list(dict.fromkeys(labeller.teacher for labeller in by_rows)),
        labelled_in=by_rows[0].job if by_rows else None,
        scores_agreement=any(row.teacher for row in data.held_out_rows),
    )


def save_findings(answerer: Answerer, score: TaskScore | None, setup: TrainingSetup) -> None:
    """Every process that holds a part of the model must call it."""
    data = setup.data
    plan = setup.plan
    run = setup.run
    scorer = task_scorer(data, plan)
    doubts = []
    if scorer and plan.objective.imitates_answers and plan.resolved.score != NO_SCORE:
        doubts = doubted_rows(answerer, scorer, setup)
    if process_group.rank() != 0:
        return
    save_doubts(run.folder, doubts)

    state = read_state(run.folder)
    baseline = _best_baseline(score, setup, state) if score else None
    kept_step = state.metrics["steps"] or 0
    losses = [(step, loss) for step, loss in state.curves.get("held_out", ()) if step <= kept_step]
    findings = TrainResult(
        baseline=baseline,
        doubted_rows=len(doubts),
        advice=advise(losses, len(data.held_out_rows), state.metrics.get("score"), _rare_labels(score, data)),
    )
    so_far = TrainResult.of(state)
    if so_far.may_be_gamed:
        run.events.problem(so_far.gaming_warning())
    stored = so_far.model_dump(mode="json", exclude_unset=True) | findings.model_dump(mode="json", exclude_unset=True)
    if score:
        stored["metric"] = score.scorer.name
    write_json(run.folder / FINDINGS_FILE, stored)


def _best_baseline(score: TaskScore, setup: TrainingSetup, state: State) -> Baseline | None:
    """Scores the baselines on the rows that the tuned model was scored on, and adds those scores to the metrics."""
    scorer = score.scorer
    if not scorer.needs_answer:
        return None
    rows = [row for row, _ in score.scored]
    training_rows = (scorer.scored_part(row) for _, row in setup.data.training_rows() if has_answer(row))
    scores = {name: scorer.score_each(replies, rows) for name, replies in baseline_replies(training_rows, rows).items()}
    if not scores:
        return None
    means = {name: fmean(row_scores) for name, row_scores in scores.items()}
    metrics = {f"baseline_{name}": mean for name, mean in means.items()}
    setup.run.events.metrics(state.metrics | metrics)
    best = max(means, key=lambda name: (means[name], name == "classical"))
    comparison = Comparison([row_score for _, row_score in score.scored], scores[best])
    if comparison.within_noise:
        return Baseline(name=best, score=means[best], outcome="tied")
    return Baseline(name=best, score=means[best], outcome="worse" if comparison.is_worse else "better")


def _rare_labels(score: TaskScore | None, data: Prepared) -> list[str]:
    if score is None or not score.scorer.needs_exact_reply or not score.wrong_answers:
        return []
    if not are_labels([row for row in data.probe_rows if has_answer(row)]):
        return []
    labels = Counter(expected_answer(row) for _, row in data.training_rows() if has_answer(row))
    do_answers_repeat = len(labels) <= labels.total() / 2
    return rare_labels(labels, score.wrong_answers) if do_answers_repeat else []
