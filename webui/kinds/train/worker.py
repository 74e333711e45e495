"""Run a training, after its race if it has one, and check the saved result in a fresh process."""

from webui.core.events import Run
from webui.core.problems import ProblemError, warning
from webui.core.workspace import read_json
from webui.kinds.train.admission import answers_instead
from webui.kinds.train.cluster.handover import train_on_cluster
from webui.models import load
from webui.models.folder import read_card
from webui.models.locate import find
from webui.training.analysis.findings import origin_of_answers
from webui.training.config import TrainSpec
from webui.training.inputs import load_inputs
from webui.training.objective import objectives
from webui.training.plan import Plan, has_plan, read_plan
from webui.training.race.budget import Budget
from webui.training.race.candidates import as_candidate
from webui.training.race.rounds import run_race
from webui.training.result import FINDINGS_FILE, TrainResult
from webui.training.running import make_plan, run_plan
from webui.verify.artefact import check_folder

_CANNOT_DISTIL = ("tokenizer_mismatch.teacher", "model_unsupported.distil_images")


def train(request: TrainSpec, run: Run) -> None:
    if request.slurm_partition and not _is_saved(request, run):
        train_on_cluster(request, run)
    else:
        train_here(request, run)


def _is_saved(request: TrainSpec, run: Run) -> bool:
    """Returns whether the job was interrupted only after it had made its model."""
    return read_card(run.workspace.models / request.name).job == run.job


def train_here(request: TrainSpec, run: Run) -> None:
    output = run.workspace.models / request.name
    if not _is_saved(request, run):
        make_model(request, run)
        load.release_memory()
    if request.node_rank:
        run.events.problem(warning("not_checked.other_machine"))
        return
    run.events.output(output)
    run.events.result(TrainResult.model_validate(read_json(run.folder / FINDINGS_FILE)))
    check_folder(find(request.name, run.workspace, trust_remote_code=request.trust_remote_code), run)
    if budget := Budget.of(request, run):
        budget.warn_if_overrun(run.events)


def make_model(request: TrainSpec, run: Run) -> None:
    try:
        _make_model(request, run)
    except ProblemError as failure:
        if request.teacher and failure.problem.key in _CANNOT_DISTIL:
            raise ProblemError(failure.problem.with_action(answers_instead(request, request.teacher))) from failure
        raise


def _make_model(request: TrainSpec, run: Run) -> None:
    budget = Budget.of(request, run)
    race = run_race(request, run, budget) if request.is_race else None
    if race and race.winner:
        request = as_candidate(request, race.winner.changes)

    inputs = load_inputs(request, run, run.folder)
    run.events.result(origin_of_answers(inputs.data))
    objectives()[request.objective].compute_first(inputs, run)
    if has_plan(run.folder):
        # It may resume under another name, and on other machines.
        plan = Plan.of(read_plan(run.folder).resolved.changed(name=request.name, rendezvous=request.rendezvous))
    else:
        plan = make_plan(inputs, run)
        if race and budget:
            plan = budget.fitted(plan, race, inputs)
    if race and budget:
        budget.limits(plan, race, inputs).save(run.folder)
    run_plan(inputs, plan, run)
