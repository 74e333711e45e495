"""One process's part in a training: load the model, size its micro-batches, train, save, and record the reference."""

import hashlib
import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from webui.core.events import Run
from webui.core.log import log_in_words
from webui.core.problems import error, warning
from webui.core.workspace import read_json
from webui.data.reply_form import ReplyForm, reply_form_of
from webui.data.task_columns import COLUMNS_FILE
from webui.forward.passes import Passes
from webui.generation.engine import GenerationEngine
from webui.models.folder import ADAPTER_CONFIG, NF4_WITH_EXPERTS, Card, read_card, tunes_experts
from webui.models.locate import Source
from webui.models.provenance.identity import weights_identity
from webui.models.size.sizes import sizes_of
from webui.models.stored.tensors import fingerprint
from webui.system.devices import held_devices, list_devices
from webui.training import trainer
from webui.training.analysis.answering import Answerer, has_answer
from webui.training.analysis.findings import save_findings
from webui.training.analysis.scoring import task_score
from webui.training.distributed import process_group
from webui.training.inputs import TrainingInputs
from webui.training.memory import estimation, measurement
from webui.training.memory.room import size_micro_batches
from webui.training.model import fast_paths, preflight
from webui.training.model.saving import Saver
from webui.training.model.trainable import InitialWeights, load_trainable, round_trained_weights
from webui.training.objective import TrainingSetup
from webui.training.plan import CHECKPOINTS_FOLDER, Limits, Plan, save_plan
from webui.training.result import TrainResult
from webui.training.rows.follow_ups import FollowUps, follow_up_rows
from webui.training.rows.replay import WithReplay, replay_examples, replay_rows
from webui.verify.recording.record import record
from webui.verify.reference import keep_reference
from webui.verify.seen import Seen, seen_by

# Paths may differ between machines. What they hold is compared instead.
_MAY_DIFFER_BETWEEN_MACHINES = {
    "node_rank",
    "devices",
    "model",
    "teacher",
    "data",
    "mix",
    "eval_data",
    "name",
    "deploy",
}


_ROWS_THAT_PROVE_FORM = 32


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready for its first step."""

    source: Source
    passes: Passes
    engine: GenerationEngine
    plan: Plan  # with its micro-batching
    initial_weights: InitialWeights


def load_for_training(inputs: TrainingInputs, plan: Plan, run: Run) -> LoadedModel:
    chat = inputs.chat
    source = inputs.source.model_copy(update={"quantize": _quantization(inputs, plan, run)})
    _require_machines_to_agree(inputs, plan)

    run.events.phase("loading")
    model = load_trainable(source, chat, plan, with_experts=_trains_experts(inputs, plan, run))

    run.events.phase("preflight")
    if inputs.data.systems and not plan.is_full:  # raw text has no turns
        preflight.check_end_of_turn(model, chat, inputs.request)
    preflight.check_disk(model, run.folder, min(plan.checkpoints_on_disk, math.ceil(plan.max_steps / plan.save_steps)))
    passes = Passes(model, pictures=chat.inputs if inputs.data.has_images else None)
    plan = prepare_passes(passes, inputs, plan, run)
    engine = GenerationEngine(passes, len(chat.tokenizer), residence=partial(process_group.gathered, model))
    return LoadedModel(source, passes, engine, plan, InitialWeights(model))


def learn(inputs: TrainingInputs, plan: Plan, run: Run) -> None:
    """Makes the job's model, or in a race's folder runs one heat."""
    loaded = load_for_training(inputs, plan, run)
    if Limits.read(run.folder).pause_step:
        run_heat(inputs, loaded, run)
    else:
        _make_model(inputs, loaded, run)


def run_heat(inputs: TrainingInputs, loaded: LoadedModel, run: Run) -> None:
    """Trains one of a race's candidates up to its pause, and writes how it did into the run's folder."""
    loaded.initial_weights.restore()
    saver = Saver(
        loaded.passes.model, loaded.source, inputs.chat, loaded.plan.resolved, Card(), inputs.data.special_words
    )
    setup = TrainingSetup(loaded.plan, run, inputs.request, inputs.chat, inputs.data, loaded.engine)
    heat = trainer.train_to_pause(loaded.passes, setup, saver)
    if process_group.rank() == 0:
        heat.save(run.folder)


def _make_model(inputs: TrainingInputs, loaded: LoadedModel, run: Run) -> None:
    events = run.events
    chat = inputs.chat
    data = inputs.data
    source = loaded.source
    passes = loaded.passes
    engine = loaded.engine
    plan = loaded.plan
    model = passes.model

    context = sizes_of(source.weights).context
    follow_ups = FollowUps(engine, chat, min(inputs.request.max_length or context, context), run)
    replayed = []
    if count := replay_rows(len(data.train), plan.resolved.replay):
        replayed += replay_examples(engine, source, chat, count, run)
    if count := follow_up_rows(data, plan.resolved):
        replayed += follow_ups.examples(data.unanswered_calls, count, source)
    trained_data = replace(data, train=WithReplay(data.train, replayed)) if replayed else data
    seen = Seen(data.trained_keys, seen_by(source.folder, run.workspace).keys)
    answerer = Answerer(engine, chat, inputs.request.max_length or 0, context)
    form = _reply_form(inputs, plan, answerer)
    score = task_score(passes, answerer, data, plan, seen, form)
    events.result(TrainResult(reply_form=form))

    saver = Saver(model, source, chat, plan.resolved, _card(source, inputs, plan, form, run), data.special_words)
    setup = TrainingSetup(plan, run, inputs.request, chat, trained_data, engine, seen)
    metrics = trainer.train(passes, setup, saver, score)
    if replayed:
        metrics |= {"train_rows": len(data.train), "replay_rows": len(replayed)}
    events.metrics(metrics | _memory_metrics(passes, inputs, plan))

    is_first = process_group.rank() == 0
    if not is_first and plan.sharding != "fsdp":  # a sharded model needs every process, to be saved and to be run
        return
    with run.workspace.new_model(plan.name, run.job) if is_first else nullcontext() as folder:
        if plan.is_full:
            round_trained_weights(model, plan.precision)
        saver.write(folder, plan.precision)
        events.phase("recording")
        imitates = plan.objective.imitates_answers
        untuned = loaded.initial_weights.restored
        reference = record(
            engine, untuned, chat, source, data.probe_rows, data.system, plan.precision, "training", imitates
        )
        base = None if _was_tuned(inputs.source) else untuned
        calibration = save_findings(answerer, score, replace(setup, data=data), base, metrics)
        with passes.scoring_as_in_training():
            follow_ups.check(data.unanswered_calls)
        if folder:
            read_card(folder).model_copy(update={"calibration": calibration}).save(folder)
            reference.seen = seen.as_text()
            keep_reference(reference, folder, run.workspace)


def _require_machines_to_agree(inputs: TrainingInputs, plan: Plan) -> None:
    """Raises if the machines differ in options, rows or model. They would train on, and hang or learn nonsense."""
    if plan.nodes == 1:
        return
    data_hash = hashlib.sha256()
    for example in inputs.data.train:
        data_hash.update(repr(example.labels).encode())
        data_hash.update(repr(example.ids).encode())
    own = plan.resolved.model_dump(exclude=_MAY_DIFFER_BETWEEN_MACHINES)
    own |= {"data": data_hash.hexdigest(), "model": fingerprint(inputs.source.weights)}

    first, *others = process_group.all_gather(own)
    for rank, other in enumerate(others, 1):
        for option in first:
            if other[option] != first[option]:
                raise error("rank_failed.differs", rank=rank, option=option)


def _quantization(inputs: TrainingInputs, plan: Plan, run: Run) -> str | None:
    """Returns how the base is quantized as it is loaded. A resumed job goes on with the base that it began on."""
    if plan.quantize != "nf4":
        return None
    if not inputs.shape.experts:
        return "nf4"
    saved_cards = (read_card(folder) for folder in (run.folder / CHECKPOINTS_FOLDER).glob("*/"))
    return next((card.quantize for card in saved_cards if card.quantize), NF4_WITH_EXPERTS)


def _trains_experts(inputs: TrainingInputs, plan: Plan, run: Run) -> bool:
    """Returns whether the adapter reaches a mixture's experts, and warns if they are left out unasked."""
    shape = inputs.shape
    # A resumed job goes on with the adapter that it began with.
    saved_adapters = [file.parent for file in (run.folder / CHECKPOINTS_FOLDER).glob(f"*/{ADAPTER_CONFIG}")]
    if estimation.trains_experts(plan.resolved, shape) and all(map(tunes_experts, saved_adapters)):
        return True
    # A model that stays quantized has a linear layer for each expert, and those are trained like any other.
    has_stacked_experts = shape.experts and not shape.loaded_bits
    is_new_adapter = not plan.is_full and not inputs.source.adapter
    if has_stacked_experts and is_new_adapter and not plan.resolved.lora_targets:
        run.events.problem(warning("experts_untrained.any", share=shape.experts / shape.parameters))
    return False


def prepare_passes(passes: Passes, inputs: TrainingInputs, plan: Plan, run: Run) -> Plan:
    """Proves the fast paths and measures the memory, both in the precision of a step. Returns the completed plan."""
    plan = fast_paths.train_experts_apart(passes, inputs.request, plan)
    with passes.mixed_precision(plan.precision):
        fast_paths.turn_on(passes, inputs, plan, run.events)
        plan = _size_micro_batches(passes, inputs, plan, run)
    return plan


def _size_micro_batches(passes: Passes, inputs: TrainingInputs, plan: Plan, run: Run) -> Plan:
    """Fits the micro-batches to the free memory, and tries the largest. Returns the plan with their size noted."""
    data = inputs.data
    longest = data.lengths.longest + plan.resolved.reply_room
    resolved = plan.resolved.changed(padded_batches=not passes.uses_prefix_tree)

    # It is estimated where measuring would hold every block's weights, or miss what long rows or checkpointing keep.
    builds_weights = (
        plan.sharding == "fsdp" or plan.method == "dora" or estimation.makes_weights(resolved, inputs.shape)
    )
    token_bytes = None
    if builds_weights or inputs.shape.eager_heads or resolved.activation_checkpointing == "on":
        token_bytes = estimation.token_bytes(inputs.shape, resolved, longest, passes.backend.profile)
    room = measurement.measure(passes, inputs.shape.mlp_share, token_bytes)

    longest_group = longest * plan.objective.examples_per_row
    resolved = size_micro_batches(resolved, room, longest_group, data.lengths.shared_by(resolved))
    max_rows = plan.batch_size // (resolved.gradient_accumulation or 1)
    if data.has_images:
        resolved = resolved.changed(pass_tokens=longest)
        max_rows = 1
    elif plan.objective.samples_replies:
        max_rows *= resolved.group_size
    plan = Plan.of(resolved)
    if process_group.leads_machine():
        save_plan(plan, run)

    passes.micro_batching = replace(
        passes.micro_batching, max_tokens=resolved.pass_tokens or longest, max_rows=max_rows
    )
    largest = max(passes.micro_batching.max_tokens, longest_group)
    fast_paths.use_recomputation(passes, resolved.activation_checkpointing, room, largest)
    fast_paths.use_bfloat16_where_faster(passes, inputs.request, plan, room)
    fast_paths.compile_where_faster(passes, inputs, plan, room, run.events)
    preflight.try_largest_micro_batch(passes, data, room, inputs.request)
    fast_paths.use_graph_where_faster(passes, plan, room)
    log_in_words(partial(fast_paths.describe, passes, largest))
    return plan


def _was_tuned(source: Source) -> bool:
    return bool(source.adapter or read_card(source.folder).job)


def _reply_form(inputs: TrainingInputs, plan: Plan, answerer: Answerer) -> ReplyForm | None:
    """Returns None if the model also learns, or has learned, answers of another form."""
    if not plan.objective.imitates_answers or plan.resolved.replay:
        return None
    form = reply_form_of(row for _, row in inputs.data.training_rows())
    if form and _was_tuned(inputs.source):
        form = form.with_earlier(read_card(inputs.source.folder).reply_form)
    first_rows = [row for _, row in islice(inputs.data.training_rows(), _ROWS_THAT_PROVE_FORM) if has_answer(row)]
    return form if form and answerer.can_be_held_to(form, first_rows) else None


def _card(source: Source, inputs: TrainingInputs, plan: Plan, form: ReplyForm | None, run: Run) -> Card:
    parent_weights = source.base_identity
    if source.adapter:
        parent_weights[plan.resolved.model] = weights_identity(source.adapter)
    return Card(
        job=run.job,
        base=source.base,
        base_revision=source.revision,
        system=inputs.data.system,
        reply_form=form,
        columns=read_json(run.folder / COLUMNS_FILE) or read_card(source.folder).columns,
        precision=plan.precision,
        quantize=source.quantize,
        started_from=plan.resolved.model if source.adapter else None,
        parent_weights=parent_weights,
    )


def _memory_metrics(passes: Passes, inputs: TrainingInputs, plan: Plan) -> dict[str, float | None]:
    estimate = estimation.estimate(plan.resolved, inputs.shape, inputs.data.lengths, held_devices(), list_devices()[-1])
    return {
        "estimated_bytes": estimate.needed_bytes,
        "peak_bytes": passes.backend.peak_bytes(process_group.local_size()),
    }
