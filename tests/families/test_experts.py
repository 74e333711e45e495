"""A mixture's experts are trained, and merged from file to file."""

import json
from types import SimpleNamespace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.families.build import TINY, build, empty_model, shrunk
from tests.families.published import FAMILIES
from tests.kinds.merge.test_merge import IDS, merged
from tests.support import codes, in_this_process, run, slow_unless, tiny_training, weights
from webui.core.problems import ProblemError
from webui.kinds.merge.spec import MergeSpec
from webui.models import load
from webui.models.backend import Backend
from webui.models.folder import NF4_WITH_EXPERTS, Card, read_card
from webui.models.locate import Source, find
from webui.models.merging.plan import make_plan
from webui.models.mixture import experts, packed_experts
from webui.models.size.shape import shape_of
from webui.training.learn import _quantization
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
@pytest.mark.parametrize(("sharding", "quantize"), [("none", "none"), ("fsdp", "none"), ("none", "nf4")])
def test_two_processes_train_experts_as_one_does(manager, mixtral, sharding, quantize):
    in_this_process(manager, tiny_training(mixtral, "alone", quantize=quantize, **FEW_STEPS))
    job = run(manager, tiny_training(mixtral, "two", processes=2, sharding=sharding, quantize=quantize, **FEW_STEPS))
    assert job.status == "succeeded", job.log_tail(4000)
    folder = manager.workspace.models / "two"
    assert json.loads((folder / "adapter_config.json").read_text())["target_parameters"]
    torch.testing.assert_close(weights(folder), weights(manager.workspace.models / "alone"), atol=2e-4, rtol=0)


def in_4_bits(base):
    return Source(base=str(base), weights=base, quantize=NF4_WITH_EXPERTS)


def all_gradients(model):
    model.zero_grad()
    logits = model(IDS).logits
    logits.square().mean().backward()
    return logits.detach(), torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])


@pytest.mark.parametrize("name", ["qwen3_moe", "gemma4_moe", "gpt_oss", "mixtral", "qwen2_moe"])
def test_an_adapter_kept_apart_learns_what_pefts_copies_do_and_keeps_none(tmp_path, name):
    _, model = with_random_adapter(make_base(tmp_path / "base", name), tmp_path / "adapter")
    wanted = all_gradients(model)
    assert experts.train_adapters_apart(model)
    with FlopCounterMode(display=False) as counted:
        torch.testing.assert_close(all_gradients(model), wanted, atol=1e-4, rtol=1e-3)
    assert torch.ops.aten.baddbmm not in counted.get_flop_counts()["Global"]


def test_experts_of_another_kind_keep_their_own_layers_and_are_not_packed(mixtral, tmp_path, monkeypatch):
    _, model = with_random_adapter(mixtral, tmp_path)
    kind = type(next(filter(experts.is_stacked, model.modules())))
    own = kind.forward
    monkeypatch.setattr(kind, "forward", lambda *given: 2 * own(*given))
    assert not experts.train_adapters_apart(model)
    with pytest.raises(ProblemError, match="other results"):
        load.load_model(in_4_bits(mixtral), "float32")


@pytest.mark.parametrize("name", ["qwen3_moe", "gemma4_moe", "gpt_oss", "mixtral", "MXFP4"])
@pytest.mark.parametrize("has_grouped_matmul", [True, False])
def test_packed_experts_learn_what_their_unpacked_weights_would(tmp_path, monkeypatch, name, has_grouped_matmul):
    monkeypatch.setattr(packed_experts, "EXPERT_SLAB_VALUES", 2**11)
    monkeypatch.setattr(Backend, "has_grouped_matmul", has_grouped_matmul)
    base = tmp_path / "base"
    build(FAMILIES["gpt_oss"], base) if name == "MXFP4" else make_base(base, name)
    source, whole = with_random_adapter(base, tmp_path / "adapter")
    packed = load.add_adapter(load.load_model(in_4_bits(base), "float32"), source, trainable=True).eval()
    plain = load.add_adapter(load.load_model(in_4_bits(base), "float32"), source, trainable=True).eval()
    stacks = (filter(experts.is_stacked, model.modules()) for model in (plain, whole))
    for stack, original in zip(*stacks, strict=True):
        for projection in experts.PROJECTIONS:
            unpacked, stored = experts.weights_of(stack, projection), getattr(original, projection)
            assert (unpacked - stored).norm() <= (0 if name == "MXFP4" else 0.11) * stored.norm()
            assert sum(slab.codes.nbytes for slab in stack.packed[projection]) == stored.numel() // 2
            getattr(stack, projection).data = unpacked.contiguous()
        del stack.packed
    for module in plain.modules():
        vars(module).pop("forward", None)
    torch.testing.assert_close(all_gradients(packed), all_gradients(plain), atol=1e-4, rtol=1e-3)
    with packed.disable_adapter(), plain.disable_adapter():
        torch.testing.assert_close(packed(IDS).logits, plain(IDS).logits, atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_one_token_unpacks_only_its_own_experts_and_gets_what_it_does_among_many(tmp_path):
    model = load.load_model(in_4_bits(tiny.make_model(tmp_path, "mixtral", num_local_experts=8)), "float32")
    with FlopCounterMode(display=False) as counted:
        alone = model(IDS[:1, :1]).logits
    assert any(name.endswith("experts") and torch.ops.aten.bmm in ops for name, ops in counted.flop_counts.items())
    torch.testing.assert_close(alone, model(IDS).logits[:1, :1], atol=1e-4, rtol=1e-3)


def test_a_job_that_began_beside_whole_experts_is_resumed_beside_them(mixtral, tmp_path):
    inputs = SimpleNamespace(shape=shape_of(mixtral))
    arguments = inputs, SimpleNamespace(quantize="nf4"), SimpleNamespace(folder=tmp_path)
    assert _quantization(*arguments) == NF4_WITH_EXPERTS
    (checkpoint := tmp_path / "checkpoints" / "checkpoint-5").mkdir(parents=True)
    Card(quantize="nf4").save(checkpoint)
    assert _quantization(*arguments) == "nf4"


def test_an_adapter_that_was_trained_beside_whole_experts_is_loaded_beside_them(mixtral, tmp_path, manager):
    source, _ = with_random_adapter(mixtral, tmp_path)
    Card(base=str(mixtral), quantize="nf4").save(source.adapter)
    model = load.load_model(find(str(source.adapter), manager.workspace, trust_remote_code=False), "float32")
    assert model.is_loaded_in_4bit and not any(map(experts.is_packed, model.modules()))


@pytest.mark.parametrize(
    "name", [slow_unless(name == "mixtral", name) for name in ("mixtral", "gpt_oss", "gemma4_moe")]
)
def test_a_mixture_trained_in_4_bits_is_checked_and_merged_into_its_rounded_experts(manager, mixtral, tmp_path, name):
    if name in FAMILIES:
        build(FAMILIES[name], tmp_path / name)
    in_this_process(
        manager, tiny_training(tmp_path / name if name in FAMILIES else mixtral, "a", quantize="nf4", **FEW_STEPS)
    )
    assert read_card(manager.workspace.models / "a").quantize == NF4_WITH_EXPERTS
    job = run(manager, MergeSpec(adapter="a", name="merged"))
    assert job.status == "succeeded" and job.state.verdict != "fail", job.log_tail(4000)
    assert job.state.report.tuning_kept == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss"])
def test_packed_experts_pass_their_proof_in_16_bits(tmp_path, name, precision):
    source, _ = with_random_adapter(make_base(tmp_path / "base", name), tmp_path / "adapter")
    model = load.add_adapter(load.load_model(in_4_bits(source.weights), precision), source, trainable=True)
    assert all(values.isfinite().all() for values in all_gradients(model))
