"""Plan a training, and run it in as many processes as the plan has, again with less memory if that runs out."""

from collections.abc import Callable

from webui.core.events import Run
from webui.core.problems import Problem, ProblemError, warning
from webui.core.workspace import read_json
from webui.data.scorers.registry import suggest
from webui.models import load
from webui.models.folder import ADAPTER_CONFIG
from webui.models.stored.tensors import weight_scale
from webui.system.crashes import explain
from webui.system.devices import held_devices, list_devices
from webui.training import settings
from webui.training.analysis.answering import has_answer
from webui.training.config import TrainSpec
from webui.training.distributed import ranks
from webui.training.inputs import TrainingInputs
from webui.training.learn import learn
from webui.training.memory import estimation
from webui.training.memory.pipeline import training_refusal
from webui.training.objective import objectives
from webui.training.plan import Plan, read_plan, save_plan
from webui.training.rows.follow_ups import follow_up_rows
from webui.training.rows.replay import replay_rows


def run_plan(
    inputs: TrainingInputs, plan: Plan, run: Run, in_one_process: Callable[[TrainingInputs, Plan, Run], None] = learn
) -> None:
    request = inputs.request
    while True:
        save_plan(plan, run)
        try:
            if plan.processes * plan.nodes > 1:
                ranks.launch(request, plan, run)
            else:
                in_one_process(inputs, plan, run)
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


def make_plan(inputs: TrainingInputs, run: Run) -> Plan:
    request = inputs.request
    if inputs.source.adapter:
        adapter_config = read_json(inputs.source.adapter / ADAPTER_CONFIG)
        request = settings.continuing(request, adapter_config, inputs.source.quantize_option)

    fitted = _fit_to_held_devices(request, inputs)
    for note in fitted.notes(request):
        run.events.problem(note)
    # The estimate's micro-batching is not taken over: it is measured once the model is loaded.
    choices = fitted.spec.model_dump(include={"precision", "quantize", "sharding", "processes"})
    if estimation.makes_weights(fitted.spec, inputs.shape):
        choices["activation_checkpointing"] = fitted.spec.activation_checkpointing

    rows = len(inputs.data.train) // objectives()[request.objective].examples_per_row
    rows += replay_rows(rows, request.replay) + follow_up_rows(inputs.data, request)
    facts = settings.TrainingFacts(
        rows=rows,
        hidden_size=inputs.shape.hidden,
        precision=choices["precision"],
        weight_scale=weight_scale(inputs.source.weights, inputs.shape.hidden),
        has_exact_answers=_has_exact_answers(inputs),
    )
    return Plan.of(settings.resolve(request.changed(**choices), facts))


def _has_exact_answers(inputs: TrainingInputs) -> bool:
    rows = [row for row in inputs.data.probe_rows if has_answer(row)]
    imitates = objectives()[inputs.request.objective].imitates_answers
    return bool(rows) and imitates and suggest(rows).has_one_right_wording


def _fit_to_held_devices(request: TrainSpec, inputs: TrainingInputs) -> estimation.MemoryEstimate:
    devices = held_devices()
    if len(devices) > 1:
        request = request.changed(devices=",".join(device.id for device in devices))
    devices = [*devices, list_devices()[-1]]
    fitted = estimation.choose(request, inputs.shape, inputs.data.lengths, devices)
    if refusal := training_refusal(request, fitted, inputs.shape, inputs.data.lengths, devices):
        raise ProblemError(refusal)
    return fitted


def _retry_warning(tried: TrainSpec, leaner: TrainSpec) -> Problem:
    if leaner.activation_checkpointing != tried.activation_checkpointing:
        return warning("out_of_memory.recomputing")
    return warning("out_of_memory.retry", tokens=leaner.pass_tokens)
