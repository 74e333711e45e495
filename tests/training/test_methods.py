"""The ways to tune beside plain LoRA, and what a run does about its best step and its memory."""

import json
import shutil

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.rows import SAMPLE
from tests.support import (
    EN,
    SYSTEM,
    codes,
    copy_models,
    edit_json,
    in_this_process,
    pipeline,
    run,
    settle,
    tiny_training,
    weights,
)
from webui.core.problems import ProblemError
from webui.forward.passes import Passes
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import read_card


def test_a_full_fine_tune_is_a_whole_model_that_deploys_without_a_merge(manager, base):
    jobs = pipeline(manager, tiny_training(base, "a", method="full", learning_rate=2e-3, deploy=True))
    training = jobs[0]
    outcomes = [(job.kind, job.state.verdict) for job in jobs]
    assert outcomes == [("train", "pass"), ("deploy", "pass")], training.log_tail()
    before = weights(base)
    after = weights(training.state.output)
    assert before.keys() == after.keys() and not any(before[name].float().equal(after[name]) for name in before)
    assert AutoModelForCausalLM.from_pretrained(training.state.output).dtype == torch.float32


@pytest.mark.parametrize("method", ["dora", "rslora"])
def test_a_variant_of_lora_merges_into_what_was_trained(manager, base, method):
    in_this_process(manager, tiny_training(base, "a", method=method, max_steps=40))
    assert json.loads((manager.workspace.models / "a/adapter_config.json").read_text())[f"use_{method}"]
    assert run(manager, MergeSpec(adapter="a", name="m", dtype="float32")).state.verdict == "pass"


@pytest.mark.parametrize("tied", [True, False])
def test_added_tokens_are_learned_and_survive_the_merge(manager, tmp_path, tied):
    folder = tiny.make_model(tmp_path / "m", vocab_size=len(tiny.make_tokenizer()), tie_word_embeddings=tied)
    data = tmp_path / "rows.csv"
    data.write_text(SAMPLE.read_text().replace("Team: ", "<队伍>"))
    in_this_process(manager, tiny_training(folder, "a", data=str(data), add_tokens=["<队伍>", "[other]"]))
    job = run(manager, MergeSpec(adapter="a", name="m", dtype="float32"))
    assert job.state.verdict == "pass" and job.state.report.tensors, job.log_tail()
    assert all(reply.checked.startswith("<队伍>") for reply in job.state.report.replies)
    tokenizer = Tokenizer.from_file(f"{job.state.output}/tokenizer.json")
    assert tokenizer.encode("<队伍>").ids == [len(tiny.make_tokenizer())]
    config = json.loads((manager.workspace.models / "m/config.json").read_text())
    assert (config["vocab_size"], config["tie_word_embeddings"]) == (len(tiny.make_tokenizer()) + 2, tied)
    reloaded = AutoPeftModelForCausalLM.from_pretrained(manager.workspace.models / "a")
    assert reloaded.config.vocab_size == config["vocab_size"]


def test_training_goes_on_from_an_adapter(manager, trained):
    copy_models(trained, manager, "tuned")
    state = in_this_process(manager, tiny_training("tuned", "more", system=SYSTEM, max_steps=5))
    assert state.curves["held_out"][0][1] == pytest.approx(trained.get("train-1").state.metrics["eval_loss"], abs=1e-5)
    assert read_card(manager.workspace.models / "more").started_from == "tuned"
    merged = run(manager, MergeSpec(adapter="more", name="m", dtype="float32"))
    assert merged.state.report.tuning_kept == pytest.approx(1, abs=0.01)
    with pytest.raises(ProblemError, match="--lora-rank can't be set"):
        manager.submit(tiny_training("tuned", "other", lora_rank=4))


def test_a_run_stops_early_and_ends_with_its_best_checkpoint_which_can_be_merged_too(manager, base, tmp_path):
    other = tmp_path / "held-out.csv"
    other.write_text("question,answer\n" + "".join(f"Why {n}?,Team: zq{n} x\n" for n in range(6)))
    job = run(
        manager,
        tiny_training(
            base, "a", eval_data=str(other), eval_steps=3, patience=2, max_steps=200, report_to="tensorboard"
        ),
    )
    step, loss = min(job.state.curves["held_out"][1:], key=lambda point: point[1])
    last_step, _ = job.state.curves["train"][-1]
    assert job.state.metrics["eval_loss"] == loss
    assert last_step == step + 6
    assert "kept_best" in codes(job)
    best = job.folder / f"checkpoints/checkpoint-{step}"
    torch.testing.assert_close(weights(job.state.output), weights(best), atol=0, rtol=0)
    assert [*job.folder.glob("tensorboard/**/events.out.*")]
    merged = run(manager, MergeSpec(adapter=str(best.with_name(f"checkpoint-{step + 6}")), name="m", dtype="float32"))
    assert merged.state.report.tuning_kept == pytest.approx(1, abs=0.01)
    assert all(reply.prompt in SAMPLE.read_text() for reply in merged.state.report.replies)


def test_memory_that_runs_out_mid_run_gives_smaller_passes_and_the_same_adapter(manager, base, monkeypatch):
    options = {"max_steps": 12, "learning_rate": 1e-3, "save_steps": 5}
    whole = in_this_process(manager, tiny_training(base, "whole", **options))
    token_losses = Passes.token_losses
    calls = []

    def tight(self, model, rows):
        calls.append(len(rows))
        if len(calls) > 7 and len(rows) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return token_losses(self, model, rows)

    monkeypatch.setattr(Passes, "token_losses", tight)
    state = in_this_process(manager, tiny_training(base, "tight", **options))
    assert state.resolved["pass_tokens"] < whole.resolved["pass_tokens"] and "same" in state.problems[0].message(EN)
    models = manager.workspace.models
    torch.testing.assert_close(weights(models / "tight"), weights(models / "whole"), atol=1e-4, rtol=0)
    with pytest.raises(torch.OutOfMemoryError):  # a size that the user set is not changed
        in_this_process(manager, tiny_training(base, "set", pass_tokens=999, activation_checkpointing="off", **options))


def test_a_stored_series_of_trainings_goes_on_after_one_fails(manager, base, monkeypatch):
    series = [tiny_training(base, name, max_steps=5) for name in ("first", "second")]
    monkeypatch.setattr("webui.jobs.admit.admit", lambda *_: series)
    first = manager.submit(series[0])
    manager.workspace.models.joinpath("first").mkdir()  # its name is taken when it comes to save
    assert [settle(manager, job).status for job in manager.store.pipeline(first)] == ["failed", "succeeded"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"sweep": ["colour=1,2"]}, "not a sweep"),
        ({"sweep": ["seed=1,2,3,4", "lora_rank=1,2,3,4"]}, "at most 12"),
        ({"sweep": ["lora_rank=8,x"]}, "--lora-rank is x"),
        ({"method": "full", "quantize": "nf4"}, "can't be used with"),
        ({"keep_best": True, "eval_fraction": 0}, "can't be used with"),
        ({"nodes": 2}, "--rendezvous"),
        ({"sharding": "fsdp"}, "two processes"),
    ],
    ids=str,
)
def test_options_that_clash_are_refused_before_anything_runs(manager, base, options, said):
    with pytest.raises(ProblemError, match=said):
        manager.submit(tiny_training(base, "a", **options))
    assert not manager.recent()


def test_a_resumed_run_takes_its_choices_from_its_plan_and_not_from_its_events(manager, base):
    request = tiny_training(base, "a", max_steps=1)
    in_this_process(manager, request)
    folder = manager.workspace.jobs / "train-a"
    shutil.rmtree(manager.workspace.models / "a")
    edit_json(folder / "plan.json", max_steps=2)
    assert in_this_process(manager, request).metrics["steps"] == 2
