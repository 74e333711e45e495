"""One process's part in a training: load, try the worst pass, fit, record the reference, and save."""

import hashlib
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from webui.core.events import Events, Run
from webui.core.problems import error, warning
from webui.core.workspace import read_json, write_json
from webui.data.snapshot import snapshot
from webui.data.tokenised import DEFAULT_MAX_LENGTH
from webui.data.tokens import ChatFormat
from webui.forward.passes import Passes
from webui.kinds.train import fit, halves, memory, preflight, prepare, trainer, world
from webui.kinds.train.saving import Saver
from webui.kinds.train.spec import TrainSpec
from webui.kinds.train.trainable import Start, load_trainable
from webui.models.folder import ADAPTER_CONFIG, CONFIG, REFERENCE, Card, has_template, tunes_experts
from webui.models.locate import Source, fetch
from webui.models.shape import Shape, shape_of
from webui.models.sizes import sizes_of
from webui.models.tensors import fingerprint, read_tensors
from webui.models.tokenizer import load_format
from webui.system.devices import held_devices
from webui.verify.record import record


@dataclass
class Lesson:
    """All that is known before the model is loaded."""

    asked: TrainSpec  # with its length limit settled
    source: Source
    shape: Shape
    chat: ChatFormat
    data: prepare.Prepared


def get_ready(asked: TrainSpec, run: Run, notes: Path) -> Lesson:
    """`notes` takes the lists of rows that were left out and held out."""
    events, pin = run.events, run.folder / "base.json"  # a resume goes on with the same revision
    rows, held_out = snapshot(asked, run.folder, events)
    source = fetch(asked.model, run, asked.trust_remote_code, **read_json(pin))
    write_json(pin, {"revision": source.revision})
    events.phase("preparing")
    read_tensors(source.weights)  # a missing or cut file is told before the data is prepared
    if asked.method == "full":  # the result must be the whole model again
        source.vision = "vision_config" in read_json(source.weights / CONFIG)
    elif source.vision and not source.adapter:
        source.vision = any(row.images for row in rows)
    chat = load_format(source, asked)
    preflight.check_precision(asked, source)
    if not has_template(source.tokenizer):
        events.problem(warning("no_template.any", model=asked.model))
    limit = min(asked.max_length or DEFAULT_MAX_LENGTH, sizes_of(source.weights).context)
    data = prepare.prepare(asked, rows, held_out, chat, limit, notes, events)
    for each in preflight.template_warnings(chat, data.systems):
        events.problem(each)
    return Lesson(asked.changed(max_length=limit), source, shape_of(source.weights), chat, data)


def learn(lesson: Lesson, spec: TrainSpec, run: Run) -> None:
    events, chat, data = run.events, lesson.chat, lesson.data
    is_full, quantize = spec.method == "full", "nf4" if spec.quantize == "nf4" else None
    source, precision = lesson.source.model_copy(update={"quantize": quantize}), spec.precision or "float32"
    _require_agreement(lesson, spec)
    events.phase("loading")
    model = load_trainable(source, chat, spec, _reaches_experts(lesson, spec, run))
    events.phase("preflight")
    if data.systems and not is_full:  # raw text has no turns
        preflight.check_end_of_turn(model, chat, lesson.asked)
    preflight.check_disk(model, run.folder, spec.keep_checkpoints + spec.keep_best)
    passes, spec = _plan_passes(Passes(model, pictures=chat.inputs), lesson, spec, events)
    card = Card(job=run.job, base=source.base, base_revision=source.revision, system=data.system, precision=precision)
    card.quantize, card.started_from = quantize, spec.model if source.adapter else None
    start, saver = Start(model), Saver(model, source, chat, spec, card)
    metrics = trainer.fit(passes, spec, data, saver, run.folder / "checkpoints", events)
    memory_use = {
        "estimated_bytes": fit.estimate(spec, lesson.shape, data.lengths, held_devices()).needed_bytes,
        "peak_bytes": memory.peak_bytes(model.device) * (world.on_this_machine() if model.device.type == "cpu" else 1),
    }
    events.metrics(metrics | memory_use)

    if world.rank() and spec.sharding != "fsdp":  # shards are needed for every pass
        return
    with nullcontext() if world.rank() else run.workspace.new_model(spec.name, run.job) as folder:
        if is_full:
            start.round_to(precision)
        saver.write(folder, precision)
        events.phase("recording")
        reference = record(
            passes, start.restored, chat, source, data.probe_rows, precision, "training", spec.objective == "sft"
        )
        if folder:
            (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")


def _reaches_experts(lesson: Lesson, spec: TrainSpec, run: Run) -> bool:
    """A resumed job goes on with the adapter that it began with."""
    begun = [file.parent for file in (run.folder / "checkpoints").glob(f"*/{ADAPTER_CONFIG}")]
    reaches = fit.trains_experts(spec, lesson.shape) and all(map(tunes_experts, begun))
    is_new_adapter = spec.method != "full" and not lesson.source.adapter
    # A checkpoint that stays quantised has a linear layer for each expert, and those are trained like any other.
    if lesson.shape.experts and not lesson.shape.loaded_bits and is_new_adapter and not (reaches or spec.lora_targets):
        run.events.problem(warning("experts_untrained.any", share=lesson.shape.experts / lesson.shape.parameters))
    return reaches


def _require_agreement(lesson: Lesson, spec: TrainSpec) -> None:
    """Machines that differ would train on, and hang or learn nonsense."""
    if spec.nodes == 1:
        return
    rows = hashlib.sha256()
    for at in range(len(lesson.data.train)):
        rows.update(repr(lesson.data.train[at].labels).encode() + repr(lesson.data.train[at].ids).encode())
    own = spec.model_dump(exclude={"node_rank", "devices", "model", "data", "mix", "eval_data", "name", "deploy"})
    own |= {"data": rows.hexdigest(), "model": fingerprint(lesson.source.weights)}
    first, *others = world.from_all(own)
    for rank, other in enumerate(others, 1):
        if differing := [name for name in first if other[name] != first[name]]:
            raise error("rank_failed.differs", rank=rank, option=differing[0])


def _plan_passes(passes: Passes, lesson: Lesson, spec: TrainSpec, events: Events) -> tuple[Passes, TrainSpec]:
    data, longest = lesson.data, lesson.data.lengths.longest
    first_batch = [data.train[index] for index in range(min(len(data.train), spec.batch_size))]
    if data.has_images:
        passes.one_by_one = True
        events.problem(warning("slow_path.images"))
    elif not spec.padded_batches and (reason := passes.share_if_exact(first_batch, longest)):
        events.problem(reason)
    if not passes.shares and (reason := passes.slice_if_exact(first_batch)):
        events.problem(reason)
    spec = spec.changed(padded_batches=not passes.shares)
    makes_weights = spec.sharding == "fsdp" or spec.method == "dora" or fit.makes_weights(spec, lesson.shape)
    known = fit.token_bytes(lesson.shape, spec, longest) if makes_weights or lesson.shape.eager_heads else None
    room = memory.measure(passes.model, passes.slices, known)
    spec = fit.size_passes(spec, room, longest * (2 if spec.objective == "dpo" else 1))
    if data.has_images:
        spec = spec.changed(pass_tokens=longest)
    events.resolved(spec)
    passes.most_tokens = spec.pass_tokens or longest
    passes.most_rows = 1 if data.has_images else spec.batch_size // (spec.gradient_accumulation or 1)
    passes.in_halves = halves.suit(passes, spec)
    preflight.try_largest_pass(passes, data, room, lesson.asked, spec)
    return passes, spec
