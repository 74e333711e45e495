import os
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from pydantic import ValidationError
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

from tests import tiny
from tests.rows import SAMPLE
from tests.support import EN, SYSTEM, codes, fix_of, reference_of, run, settle, tiny_training, wait_for
from webui.core.events import Events, Run
from webui.core.problems import ProblemError
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching, Recomputation
from webui.forward.padded import collate, padded_losses
from webui.forward.passes import Passes
from webui.models.folder import Card
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.models.stored.tensors import weight_scale
from webui.training import settings, trainer
from webui.training.checkpoints import last_checkpoint
from webui.training.config import TrainSpec
from webui.training.model.lora import add_adapter
from webui.training.model.saving import Saver
from webui.training.objective import TrainingSetup
from webui.training.plan import Plan
from webui.training.rows.prepare import Prepared


def example(length, prompt_length):
    ids = list(range(5, 5 + length))
    return Example(ids, [IGNORED] * prompt_length + ids[prompt_length:])


EXAMPLES = [example(length=4 + number, prompt_length=2 + number // 2) for number in range(8)]
FACTS = settings.TrainingFacts(rows=8, hidden_size=64, precision="float32")


def adapter_of(job):
    return load_file(f"{job.state.output}/adapter_model.safetensors")


def test_the_adapter_loads_without_tuneproof_and_has_learned_to_answer_and_stop(trained):
    folder = trained.workspace.models / "tuned"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoPeftModelForCausalLM.from_pretrained(folder)
    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Where is my parcel?"}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    reply = tokenizer.decode(model.generate(**prompt, max_new_tokens=12)[0, prompt["input_ids"].shape[1] :])
    assert reply.startswith("Team: ") and reply.endswith("<|end|>")


def test_a_run_reports_curves_metrics_choices_and_replies(trained):
    state = trained.get("train-1").state
    assert [step for step, _ in state.curves["train"]] == list(range(1, 61))
    held_out = state.curves["held_out"]
    assert held_out[0][0] == 0 and held_out[-1] == (60, state.metrics["eval_loss"])
    assert held_out[-1][1] < held_out[0][1] / 2
    assert state.resolved["lora_rank"] == 16
    assert state.resolved["lora_alpha"] == 32
    assert state.resolved["precision"] == "float32"
    assert all(reply.checked == reply.tuned != reply.base for reply in state.report.replies)


def test_resumed_equals_uninterrupted_even_if_the_file_changed(manager, base, tmp_path):
    data = shutil.copy(SAMPLE, tmp_path / "rows.csv")
    options = {"data": str(data), "max_steps": 90, "save_steps": 7, "lora_dropout": 0.1, "gradient_accumulation": 2}
    options["activation_checkpointing"] = "on"
    whole = run(manager, tiny_training(base, "whole", **options))
    job = manager.submit(tiny_training(base, "resumed", **options))
    wait_for(lambda: (job.folder / "checkpoints/checkpoint-21").exists() or len(job.state.curves.get("train", ())) > 21)
    os.kill(manager.get(job.id).pid, signal.SIGKILL)
    job = settle(manager, job)
    assert job.status == "interrupted" and "SIGKILL" in job.state.problems[0].message(EN)
    assert manager.workspace.model_names() == ["whole"]

    data.write_text("question,answer\nsomething,else\n")
    (job.folder / "checkpoints/checkpoint-9999").mkdir()  # as if killed while saving
    job = settle(manager, manager.resume(job.id))
    assert (job.status, job.state.verdict) == ("succeeded", whole.state.verdict)
    assert "Resuming from checkpoint-" in job.log.read_text()
    torch.testing.assert_close(adapter_of(job), adapter_of(whole), rtol=0, atol=0)
    assert job.state.curves == whole.state.curves


def test_the_loss_equals_the_librarys_own(base):
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    torch.testing.assert_close(padded_losses(model, EXAMPLES, model.device).mean(), model(**collate(EXAMPLES)).loss)


def planned(base, **options):
    request = tiny_training(base, "a", quantize="none", sharding="none", processes=1, **options)
    return Plan.of(settings.resolve(request, FACTS))


def train(passes, plan, folder):
    source = Source(base=plan.resolved.model, weights=Path(plan.resolved.model))
    saver = Saver(passes.model, source, load_format(source), plan.resolved, Card(), special_words=set())
    setup = TrainingSetup(plan, Run(None, folder, Events(folder)), plan.resolved, None, Prepared(EXAMPLES, [], [], {}))
    return trainer.train(passes, setup, saver)


def fitted(base, folder, **options):
    """Returns the weights of an adapter after a few steps."""
    plan = planned(base, **{"max_steps": 4, "learning_rate": 1e-3} | options)
    spec = plan.resolved
    model = add_adapter(AutoModelForCausalLM.from_pretrained(base, dtype=getattr(torch, plan.precision)), spec)
    folder.mkdir(exist_ok=True)
    passes = Passes(model)
    if not spec.padded_batches:
        assert proving.use_tree_if_exact(passes, EXAMPLES, 11) is None
    micro_batching = MicroBatching(
        max_tokens=spec.pass_tokens or 1024,
        max_rows=plan.batch_size // (spec.gradient_accumulation or 1),
        recomputation=lambda _: Recomputation(2 if spec.activation_checkpointing == "on" else 0),
    )
    passes.micro_batching = micro_batching
    train(passes, plan, folder)
    return trained_weights(model)


def trained_weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters() if weight.requires_grad])


def test_the_loop_learns_what_transformers_trainer_does(base, tmp_path):
    options = {"max_steps": 7, "batch_size": 3, "warmup_fraction": 0.3, "weight_decay": 0.5, "max_grad_norm": 0.1}
    plan = planned(base, method="full", learning_rate=1e-3, **options)
    ours = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    train(Passes(ours), plan, tmp_path)

    theirs = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    arguments = TrainingArguments(
        tmp_path / "theirs",
        max_steps=7,
        per_device_train_batch_size=3,
        learning_rate=1e-3,
        lr_scheduler_type="linear",
        warmup_steps=2,
        weight_decay=0.5,
        max_grad_norm=0.1,
        data_seed=plan.seed,
        save_strategy="no",
        use_cpu=True,
        report_to="none",
    )
    Trainer(theirs, arguments, data_collator=collate, train_dataset=EXAMPLES).train()
    torch.testing.assert_close(trained_weights(ours), trained_weights(theirs), atol=5e-5, rtol=0)


def test_a_run_that_is_resumed_after_its_last_step_takes_no_other(base, tmp_path):
    options = {"batch_size": 3, "schedule": "constant"}  # it ends within an epoch, and at its full rate
    finished = fitted(base, tmp_path, **options)
    assert fitted(base, tmp_path, **options).equal(finished)


def test_a_plan_can_leave_no_choice_open(base):
    with pytest.raises(ValidationError, match="learning_rate"):
        Plan.of(planned(base).resolved.changed(learning_rate=None))


@pytest.mark.parametrize(
    "options",
    [{"gradient_accumulation": 4}, {"activation_checkpointing": "on"}, {"pass_tokens": 8}, {"padded_batches": True}],
    ids=str,
)
def test_saving_memory_or_time_does_not_change_what_is_learned(base, tmp_path, options):
    torch.testing.assert_close(fitted(base, tmp_path / "a", **options), fitted(base, tmp_path / "b"), atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"lora_rank": 4},
        {"lora_alpha": 4},
        {"lora_dropout": 0.5},
        {"lora_targets": "q_proj, v_proj"},
        {"seed": 1},
        {"learning_rate": 0.1},
        {"schedule": "cosine"},
        {"schedule": "constant"},
        {"warmup_fraction": 0.5},
        {"weight_decay": 0.5},
        {"max_grad_norm": 0},
        {"batch_size": 2},
        {"precision": "bfloat16"},
        {"precision": "float16"},
    ],
    ids=str,
)
def test_every_option_reaches_the_trainer(base, tmp_path, options):
    changed = fitted(base, tmp_path / "a", **options)
    assert changed.isfinite().all() and not changed.equal(fitted(base, tmp_path / "b"))


def test_an_unknown_target_lists_the_real_ones(base, tmp_path):
    with pytest.raises(ProblemError) as refused:
        fitted(base, tmp_path / "a", lora_targets="q_proj,query")
    assert '"query"' in refused.value.problem.message(EN) and "down_proj" in refused.value.problem.fix(EN)


def test_the_rate_follows_the_width_the_weights_and_the_batch():
    def rate(batch_size=8, hidden_size=4096, weight_scale=None):
        facts = settings.TrainingFacts(1000, hidden_size, "bfloat16", weight_scale)
        return settings.resolve(
            tiny_training("a/b", "n", learning_rate=None, batch_size=batch_size), facts
        ).learning_rate

    assert [rate(size) for size in (2, 8, 128, 1024)] == [1.1e-4, 2.2e-4, 4.4e-4, 4.4e-4]
    assert (rate(hidden_size=576, weight_scale=0.19), rate(hidden_size=1024, weight_scale=0.02)) == (1.8e-3, 4.4e-4)


def test_the_weights_scale_is_that_of_the_blocks_and_unknown_if_they_are_quantized(tmp_path):
    others = {"model.embed_tokens.weight": torch.ones(9, 64), "model.layers.0.mlp.gate.weight": torch.ones(4, 64)}
    for dtype, scale in ((torch.bfloat16, pytest.approx(0.25)), (torch.int8, None)):
        block = {"model.layers.0.mlp.up_proj.weight": torch.full((96, 64), -0.25).to(dtype)}
        save_file(others | block, tmp_path / "model.safetensors")
        assert weight_scale(tmp_path, 64) == scale


def test_effort_changes_the_rank_and_the_steps_but_not_the_step_size_and_labels_train_longer_than_text():
    def resolved(preset, has_exact_answers):
        facts = settings.TrainingFacts(400, 576, "float32", has_exact_answers=has_exact_answers)
        return settings.resolve(TrainSpec(model="a/b", data="d", name="n", preset=preset), facts)

    specs = [resolved(preset, is_exact) for is_exact in (False, True) for preset in ("quick", "standard", "thorough")]
    assert [spec.max_steps for spec in specs] == [50, 100, 200, 50, 200, 400]
    assert len({(spec.lora_alpha, spec.learning_rate) for spec in specs}) == 1


def test_a_loss_that_is_not_a_number_stops_the_run(manager, base, tmp_path):
    broken = shutil.copytree(base, tmp_path / "broken")
    tensors = load_file(broken / "model.safetensors")
    tensors["model.norm.weight"][0] = torch.nan
    save_file(tensors, broken / "model.safetensors")
    job = run(manager, tiny_training(broken, "a", eval_fraction=0))
    assert (job.status, codes(job), manager.workspace.model_names()) == ("failed", ["not_finite"], [])


def test_weights_that_turn_to_nan_do_not_replace_the_last_good_checkpoint(base, tmp_path):
    plan = planned(base, max_steps=9, save_steps=1)
    model = add_adapter(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), plan.resolved)
    steps = count(1)
    weight = next(weight for weight in model.parameters() if weight.requires_grad)
    weight.register_hook(lambda gradient: gradient * (torch.nan if next(steps) == 4 else 1))
    with pytest.raises(ProblemError, match="at step 4"):
        train(Passes(model), plan, tmp_path)
    last = last_checkpoint(tmp_path / "checkpoints")
    assert last.name == "checkpoint-3"
    assert all(tensor.isfinite().all() for tensor in load_file(last / "adapter_model.safetensors").values())


@pytest.mark.parametrize("lost", ["optimizer.pt", "scheduler.pt"])
def test_a_training_does_not_resume_from_a_checkpoint_without_its_optimizer(base, tmp_path, lost):
    plan = planned(base, max_steps=3, save_steps=1)
    model = add_adapter(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), plan.resolved)
    train(Passes(model), plan, tmp_path)
    (last_checkpoint(tmp_path / "checkpoints") / lost).unlink()
    assert last_checkpoint(tmp_path / "checkpoints").name == "checkpoint-2"


def test_the_probes_differ_in_their_answers_and_end_with_a_long_one(trained):
    *short, long = reference_of(trained.workspace.models / "tuned").probes
    assert len(long.prompt_ids) > 200 > max(len(probe.prompt_ids) for probe in short)
    assert len({probe.reply for probe in short}) > 2


def test_long_rows_are_kept_whole_and_none_is_cut_without_the_users_say(manager, tmp_path):
    base = tiny.make_model(tmp_path / "base", max_position_embeddings=6000)

    def training(name, repeats):
        (file := tmp_path / f"{name}.csv").write_text(f"question,answer\nHi,Hello\n{'~' * repeats},Long\n")
        return run(manager, tiny_training(base, name, data=str(file), max_steps=1, eval_fraction=0))

    whole = training("whole", 4200).state
    assert (whole.metrics["train_rows"], whole.resolved["max_length"] > 4200) == (2, True)
    [refusal] = training("over", 6100).state.problems
    assert (refusal.key, refusal.params["count"], fix_of(refusal).max_length) == ("row_too_long.context", 1, 6000)
