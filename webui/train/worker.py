"""Train an adapter, record its reference, save it, and check the saved copy in a fresh process."""

from pathlib import Path
from typing import Any

from webui.data.snapshot import snapshot
from webui.data.tokenised import DEFAULT_MAX_LENGTH
from webui.data.tokens import ChatFormat
from webui.events import Events, Run, read_state
from webui.models import load
from webui.models.folder import (
    ADAPTER_CONFIG,
    GENERATION_CONFIG,
    TEMPLATE,
    Card,
    as_ids,
    context_length,
    copy_tokenizer,
    has_template,
    read_card,
    text_config,
)
from webui.models.locate import Source, find
from webui.models.passes import Passes
from webui.models.tensors import read_tensors
from webui.models.tokenizer import load_format
from webui.problems import warning
from webui.specs import TrainSpec
from webui.train import memory, preflight, prepare, settings, trainer
from webui.train.lora import add_adapter
from webui.verify.record import record
from webui.verify.reference import REFERENCE
from webui.verify.worker import check_folder
from webui.workspace import read_json, write_json


def train(spec: TrainSpec, run: Run) -> None:
    output = run.workspace.models / spec.name
    if read_card(output).job != run.job:  # else it was interrupted during its check
        _make_adapter(spec, run)
        load.release_memory()
    run.events.set(output=str(output))
    check_folder(find(spec.name, run.workspace, trust_remote_code=spec.trust_remote_code), run)


def _make_adapter(asked: TrainSpec, run: Run) -> None:
    events = run.events
    rows, held_out = snapshot(asked, run.folder, events)
    events.phase("fetching")
    pin = run.folder / "base.json"  # a resume goes on with the same revision
    source = find(asked.model, run.workspace, trust_remote_code=asked.trust_remote_code, **read_json(pin))
    write_json(pin, {"revision": source.revision})

    events.phase("preparing")
    read_tensors(source.weights)  # a missing or cut file is told before the data is prepared
    chat = load_format(source, asked.plain_template)
    preflight.check_precision(asked, source)
    if not has_template(source.tokenizer):
        events.problem(warning("no_template.any", model=asked.model))
    context = context_length(source.weights)
    limit = min(asked.max_length or DEFAULT_MAX_LENGTH, context)
    data = prepare.prepare(asked, rows, held_out, chat, limit, run.folder, events)
    for each in preflight.template_warnings(chat, data.systems):
        events.problem(each)
    config = text_config(source.weights)
    facts = settings.Facts(
        rows=len(data.train),
        hidden_size=config.get("hidden_size") or config.get("n_embd") or config.get("d_model") or 4096,
        precision=load.precision_here(source),
    )
    earlier = read_state(run.folder).resolved
    spec = TrainSpec.model_validate(earlier) if earlier else settings.resolve(asked.changed(max_length=limit), facts)
    events.set(resolved=spec.model_dump())
    precision = spec.precision
    assert precision

    events.phase("loading")
    model = add_adapter(load.load_model(source, precision, placement=load.device()), spec)
    events.phase("preflight")
    if data.systems:  # raw text has no turns
        preflight.check_end_of_turn(model, chat, asked)
    preflight.check_disk(model, run.folder)
    passes, spec = _plan_passes(model, data, asked, spec, events)
    events.set(resolved=spec.model_dump())
    events.phase("training")
    metrics = trainer.fit(passes, spec, data, run.folder / "checkpoints", events)
    events.set(metrics=metrics | {"train_rows": len(data.train), "held_out_rows": len(data.held_out)})

    with run.workspace.new_model(spec.name, run.job) as folder:
        _save(model, source, chat, folder, asked.plain_template)
        events.phase("recording")
        reference = record(passes, chat, source, data.probe_rows, precision, "training")
        (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")
        card = Card(job=run.job, base=source.base, base_revision=source.revision, system=data.system)
        card.model_copy(update={"precision": spec.precision}).save(folder)


def _plan_passes(
    model: Any, data: prepare.Prepared, asked: TrainSpec, spec: TrainSpec, events: Events
) -> tuple[Passes, TrainSpec]:
    passes, longest = Passes(model), len(data.longest(1)[0].ids)
    first_batch = [data.train[index] for index in range(min(len(data.train), spec.batch_size))]
    if not spec.padded_batches and (reason := passes.share_if_exact(first_batch, longest)):
        events.problem(reason)
    room = memory.measure(model, passes.shares)
    spec = memory.fit(spec.changed(padded_batches=not passes.shares), room, longest)
    assert spec.pass_tokens
    passes.most_tokens, passes.most_rows = spec.pass_tokens, spec.batch_size // (spec.gradient_accumulation or 1)
    preflight.try_largest_pass(passes, data, room, asked, spec)
    return passes, spec


def _save(model: Any, source: Source, chat: ChatFormat, folder: Path, plain_template: bool) -> None:
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank form, which names this machine's cache
    named = {"base_model_name_or_path": source.base, "revision": None}
    write_json(folder / ADAPTER_CONFIG, read_json(folder / ADAPTER_CONFIG) | named)
    copy_tokenizer(source.tokenizer, folder)
    if plain_template or not has_template(folder):
        (folder / TEMPLATE).write_text(chat.tokenizer.chat_template, "utf-8")
    generation = read_json(source.generation_config)
    if chat.end_of_turn not in as_ids(generation.get("eos_token_id")):  # or no engine would stop where it learned to
        generation.pop("_from_model_config", None)
        write_json(folder / GENERATION_CONFIG, generation | {"eos_token_id": chat.stop_ids})
