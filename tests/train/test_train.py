import json
import os
import shutil
import signal

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import tiny
from tests.support import EN, SYSTEM, codes, edit_json, run, settle, tiny_training, wait_for
from webui.data.dataset import SAMPLE
from webui.data.tokens import IGNORED, Example
from webui.events import Events
from webui.problems import ProblemError
from webui.specs import TrainSpec
from webui.train import settings, trainer
from webui.train.prepare import Prepared

EXAMPLES = [Example(ids := list(range(5, 9 + n)), [IGNORED] * (2 + n // 2) + ids[2 + n // 2 :]) for n in range(8)]
FACTS = settings.Facts(rows=8, longest_tokens=11, parameters=10**5, hidden_size=64, precision="float32")


def adapter_of(job):
    return load_file(f"{job.state.output}/adapter_model.safetensors")


def test_the_adapter_loads_without_tuneproof_and_has_learned_to_answer_and_stop(trained):
    folder = trained.workspace.models / "tuned"
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoPeftModelForCausalLM.from_pretrained(folder)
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
    assert (state.resolved["lora_rank"], state.resolved["lora_alpha"], state.resolved["precision"]) == (
        16,
        32,
        "float32",
    )
    assert all(reply.checked == reply.tuned != reply.base for reply in state.report.replies)


def test_resumed_equals_uninterrupted_even_if_the_file_changed(manager, base, tmp_path):
    data = shutil.copy(SAMPLE, tmp_path / "rows.csv")
    options = {"data": str(data), "max_steps": 150, "save_steps": 7, "lora_dropout": 0.1, "gradient_accumulation": 2}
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
    model, batch = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), trainer.collate(EXAMPLES)
    tokens = (batch["labels"] != IGNORED).sum()
    torch.testing.assert_close(trainer.summed_loss(model, batch) / tokens, model(**batch).loss)


def fitted(base, folder, **options):
    spec = settings.resolve(tiny_training(base, "a", **{"max_steps": 4, "learning_rate": 1e-3} | options), FACTS)
    model = trainer.add_adapter(AutoModelForCausalLM.from_pretrained(base, dtype=getattr(torch, spec.precision)), spec)
    folder.mkdir()
    trainer.fit(model, spec, Prepared(EXAMPLES, [], [], None), folder, Events(folder))
    return torch.cat([each.detach().flatten() for each in model.parameters() if each.requires_grad])


@pytest.mark.parametrize("options", [{"gradient_accumulation": 4}, {"activation_checkpointing": "on"}])
def test_saving_memory_does_not_change_what_is_learned(base, tmp_path, options):
    torch.testing.assert_close(fitted(base, tmp_path / "a", **options), fitted(base, tmp_path / "b"), atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        *({"lora_rank": 4}, {"lora_alpha": 4}, {"lora_dropout": 0.5}, {"lora_targets": "q_proj, v_proj"}, {"seed": 1}),
        *({"learning_rate": 0.1}, {"schedule": "linear"}, {"schedule": "constant"}, {"warmup_fraction": 0.5}),
        *(
            {"weight_decay": 0.5},
            {"max_grad_norm": 0},
            {"batch_size": 2},
            {"precision": "bfloat16"},
            {"precision": "float16"},
        ),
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


def test_a_large_model_with_long_rows_gets_small_passes_and_a_small_rate():
    facts = settings.Facts(rows=1000, longest_tokens=900, parameters=8 * 10**9, hidden_size=4096, precision="bfloat16")
    spec = settings.resolve(TrainSpec(model="a/b", data="d", name="n"), facts)
    assert (spec.gradient_accumulation, spec.activation_checkpointing) == (4, "on")
    assert (spec.learning_rate, spec.max_steps, spec.precision) == (1.5e-4, 250, "bfloat16")


def test_a_limit_that_cuts_every_answer_is_refused_with_the_fix(manager, base):
    job = run(manager, tiny_training(base, "a", max_length=4))
    assert (job.status, codes(job)) == ("failed", ["no_trainable_tokens"])
    assert job.state.problems[0].action.max_length > 20


def test_a_loss_that_is_not_a_number_stops_the_run(manager, base, tmp_path):
    broken = shutil.copytree(base, tmp_path / "broken")
    tensors = load_file(broken / "model.safetensors")
    tensors["model.norm.weight"][0] = torch.nan
    save_file(tensors, broken / "model.safetensors")
    job = run(manager, tiny_training(broken, "a", eval_fraction=0))
    assert (job.status, codes(job), manager.workspace.model_names()) == ("failed", ["not_finite"], [])


@pytest.mark.parametrize("family", ["gpt2", "qwen3_5", "gemma4"])
def test_other_families_go_from_file_to_verified_endpoint(manager, tmp_path, family):
    # GPT-2 has no template. The others declare a stop token that their template does not use.
    tokenizer = tiny.make_tokenizer(None if family == "gpt2" else tiny.TEMPLATE, eos="<|text_end|>")
    folder = tiny.make_model(tmp_path / family, family, tokenizer=tokenizer)
    edit_json(folder / "generation_config.json", eos_token_id=tiny.TEXT_END)
    jobs = [
        settle(manager, each)
        for each in manager.store.pipeline(manager.submit(tiny_training(folder, "a", deploy=True)))
    ]
    assert [job.state.verdict for job in jobs] == ["pass"] * 3, [job.log_tail() for job in jobs]
    assert jobs[-1].serving
    assert ("no_template" in codes(jobs[0])) == (family == "gpt2")
    stops = json.loads((manager.workspace.models / "a-merged/generation_config.json").read_text())["eos_token_id"]
    assert stops == (tiny.TEXT_END if family == "gpt2" else [tiny.TEXT_END, tiny.END])


def test_a_models_own_code_runs_only_with_the_users_say(manager, base, tmp_path):
    folder, ran = shutil.copytree(base, tmp_path / "custom"), tmp_path / "ran"
    (folder / "modeling_own.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(ran)!r}, 'w').close()\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class OwnModel(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    classes = {"AutoConfig": "modeling_own.OwnConfig", "AutoModelForCausalLM": "modeling_own.OwnModel"}
    edit_json(folder / "config.json", model_type="own", auto_map=classes)
    job = run(manager, tiny_training(folder, "a", deploy=True))
    assert codes(job) == ["remote_code"] and not ran.exists()
    settle(manager, manager.store.pipeline(job)[-1])
    allowed = manager.submit(job.state.problems[0].action)
    assert settle(manager, manager.store.pipeline(allowed)[-1]).serving and ran.exists()
