"""A mixture's experts are trained, and merged from file to file."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.families.build import TINY, empty_model, shrunk
from tests.families.published import FAMILIES
from tests.kinds.merge.test_merge import IDS, merged
from tests.support import codes, in_this_process, run, tiny_training, weights
from webui.kinds.merge.spec import MergeSpec
from webui.models import load
from webui.models.locate import Source
from webui.models.merging.plan import make_plan
from webui.training.model.lora import add_adapter
from webui.verify.weights.tensors import compare

FEW_STEPS = {"max_steps": 4, "batch_size": 8, "learning_rate": 1e-3}


def make_base(folder, name):
    """With the family's own tensor names, and a small vocabulary."""
    if name not in FAMILIES:
        return tiny.make_model(folder, name)
    config = shrunk(FAMILIES[name], TINY | {"vocab_size": 512})
    config.pop("quantization_config", None)
    config.get("text_config", config)["pad_token_id"] = 0
    torch.manual_seed(0)
    empty_model(folder, config).save_pretrained(folder)
    tiny.make_tokenizer().save_pretrained(folder)
    return folder


def with_random_adapter(base, folder, **settings):
    spec = tiny_training(base, "a", lora_rank=8, lora_alpha=16, **settings)
    model = add_adapter(load.load_model(Source(base="m", weights=base), "float32"), spec, with_experts=True)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return Source(base=str(base), weights=base, adapter=folder), model.eval()


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    return tiny.make_model(tmp_path_factory.mktemp("mixtral"), "mixtral")


@torch.no_grad()
@pytest.mark.parametrize("method", ["lora", "rslora"])
@pytest.mark.parametrize("name", ["qwen3_moe", "gemma4_moe", "gpt_oss", "mixtral", "qwen2_moe"])
def test_merged_experts_equal_the_adapter_and_the_check_sees_one_that_is_left_out(tmp_path, name, method):
    base = make_base(tmp_path / "base", name)
    source, tuned = with_random_adapter(base, tmp_path / "adapter", method=method, lora_targets="experts")
    make_plan(source)  # it needs no PEFT, and so never holds the model
    result = Source(base="merged", weights=merged(source, tmp_path))
    expected = tuned(IDS).logits
    torch.testing.assert_close(load.load_model(result, "float32")(IDS).logits, expected, atol=5e-4, rtol=1e-3)
    untuned = load.load_model(Source(base="m", weights=base), "float32")
    assert (untuned(IDS).logits - expected).abs().max() > 0.02
    assert compare(result, source).problem is None
    assert compare(Source(base="m", weights=base), source).problem is not None


def test_every_expert_is_trained_by_default(manager, mixtral):
    state = in_this_process(manager, tiny_training(mixtral, "a", **FEW_STEPS))
    adapter = weights(manager.workspace.models / "a")
    experts = AutoModelForCausalLM.from_pretrained(mixtral).config.num_local_experts
    updates = [tensor for name, tensor in adapter.items() if ".experts." in name and "lora_B" in name]
    assert len(updates) == 4 and not state.problems
    assert all(update[:, expert::experts].any() for update in updates[:2] for expert in range(experts))


@pytest.mark.parametrize("settings", [{"method": "dora"}, {"lora_dropout": 0.1}], ids=str)
def test_where_peft_cannot_train_experts_the_job_says_so(manager, mixtral, settings):
    state = in_this_process(manager, tiny_training(mixtral, "a", **FEW_STEPS | settings))
    assert "experts_untrained" in [problem.code for problem in state.problems]
    assert not any(".experts." in name for name in weights(manager.workspace.models / "a"))


def test_adapters_on_experts_are_not_combined(manager, mixtral):
    for name in ("a", "b"):
        in_this_process(manager, tiny_training(mixtral, name, **FEW_STEPS))
    assert codes(run(manager, MergeSpec(adapter="a", combine=["b"], name="both"))) == ["merge_unsupported"]


@torch.no_grad()
def test_two_adapters_on_one_base_each_answer_with_their_own_experts(mixtral, tmp_path):
    first, first_alone = with_random_adapter(mixtral, tmp_path / "first", seed=1)
    second, second_alone = with_random_adapter(mixtral, tmp_path / "second", seed=2)
    model = load.add_adapter(load.load_model(first, "float32"), second, "second").eval()
    for key, alone in (("default", first_alone), ("second", second_alone)):
        model.set_adapter(key)
        torch.testing.assert_close(model(IDS).logits, alone(IDS).logits)


@pytest.mark.slow
@pytest.mark.parametrize("sharding", ["none", "fsdp"])
def test_two_processes_train_experts_as_one_does(manager, mixtral, sharding):
    in_this_process(manager, tiny_training(mixtral, "alone", **FEW_STEPS))
    job = run(manager, tiny_training(mixtral, "two", processes=2, sharding=sharding, **FEW_STEPS))
    assert job.status == "succeeded", job.log_tail(4000)
    folder = manager.workspace.models / "two"
    assert json.loads((folder / "adapter_config.json").read_text())["target_parameters"]
    torch.testing.assert_close(weights(folder), weights(manager.workspace.models / "alone"), atol=2e-4, rtol=0)
