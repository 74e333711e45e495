"""Plan a training, run it, again if memory runs out, and check the saved result in a fresh process."""

from webui.core.events import Run
from webui.core.problems import Problem, ProblemError, warning
from webui.core.workspace import read_json
from webui.kinds.train.admission import answers_instead
from webui.kinds.train.cluster.handover import train_on_cluster
from webui.models import load
from webui.models.folder import ADAPTER_CONFIG, read_card
from webui.models.locate import find
from webui.system.crashes import explain
from webui.system.devices import held_devices
from webui.training import settings
from webui.training.analysis.findings import origin_of_answers
from webui.training.config import TrainSpec
from webui.training.distributed import ranks
from webui.training.inputs import TrainingInputs, load_inputs
from webui.training.learn import learn
from webui.training.memory import estimation
from webui.training.memory.pipeline import training_refusal
from webui.training.objective import objectives
from webui.training.plan import Plan, has_plan, read_plan, save_plan
from webui.training.result import FINDINGS_FILE, TrainResult
from webui.training.rows.follow_ups import follow_up_rows
from webui.training.rows.replay import replay_rows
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


def make_model(request: TrainSpec, run: Run) -> None:
    inputs = load_inputs(request, run, run.folder)
    run.events.result(origin_of_answers(inputs.data))
    try:
        objectives()[request.objective].compute_first(inputs, run)
    except ProblemError as failure:
        if request.teacher and failure.problem.key in _CANNOT_DISTIL:
            raise ProblemError(failure.problem.with_action(answers_instead(request, request.teacher))) from failure
        raise
    if has_plan(run.folder):
        # It may resume under another name, and on other machines.
        plan = Plan.of(read_plan(run.folder).resolved.changed(name=request.name, rendezvous=request.rendezvous))
    else:
        plan = _make_plan(inputs, run)
    while True:
        save_plan(plan, run)
        try:
            if plan.processes * plan.nodes > 1:
                ranks.launch(request, plan, run)
            else:
                learn(inputs, plan, run)
            return
        except Exception as crash:
            if explain(crash).code != "out_of_memory":
                raise
            tried = read_plan(run.folder).resolved  # with the micro-batching that `learn` chose
            leaner = settings.with_less_memory(request, tried, inputs.data.lengths.longest)
            if leaner is None:
                raise
        # Memory can be released only out here, where the traceback no longer holds the model.
        plan = Plan.of(leaner)
        run.events.problem(_retry_warning(tried, leaner))
        load.release_memory()


def _make_plan(inputs: TrainingInputs, run: Run) -> Plan:
    request = inputs.request
    if inputs.source.adapter:
        adapter_config = read_json(inputs.source.adapter / ADAPTER_CONFIG)
        request = settings.continuing(request, adapter_config, inputs.source.quantize)

    fitted = _fit_to_held_devices(request, inputs)
    for note in fitted.notes(request):
        run.events.problem(note)
    # The estimate's micro-batching is not taken over: it is measured once the model is loaded.
    choices = fitted.spec.model_dump(include={"precision", "quantize", "sharding", "processes"})
    if estimation.makes_weights(fitted.spec, inputs.shape):
        choices["activation_checkpointing"] = fitted.spec.activation_checkpointing

    rows = len(inputs.data.train) // objectives()[request.objective].examples_per_row
    rows += replay_rows(rows, request.replay) + follow_up_rows(inputs.data, request)
    facts = settings.TrainingSize(rows=rows, hidden_size=inputs.shape.hidden, precision=choices["precision"])
    return Plan.of(settings.resolve(request.changed(**choices), facts))


def _fit_to_held_devices(request: TrainSpec, inputs: TrainingInputs) -> estimation.MemoryEstimate:
    devices = held_devices()
    if len(devices) > 1:
        request = request.changed(devices=",".join(device.id for device in devices))
    devices = [*devices, devices[0]]  # the last is taken for the CPU, and passed over
    fitted = estimation.choose(request, inputs.shape, inputs.data.lengths, devices)
    if refusal := training_refusal(request, fitted, inputs.shape, inputs.data.lengths, devices):
        raise ProblemError(refusal)
    return fitted


def _retry_warning(tried: TrainSpec, leaner: TrainSpec) -> Problem:
    if leaner.activation_checkpointing != tried.activation_checkpointing:
        return warning("out_of_memory.recomputing")
    return warning("out_of_memory.retry", tokens=leaner.pass_tokens)
