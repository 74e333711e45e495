import json
import warnings

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import tiny
from tests.faults import edit_weights
from tests.support import SYSTEM, codes, copy_models, edit_json, fix_of, run, settle
from webui.core.events import Events, Run, read_state
from webui.core.problems import ProblemError
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.merge.writing import write_merged
from webui.kinds.verify.spec import VerifySpec
from webui.models.load import load_model
from webui.models.locate import Source
from webui.models.merging.plan import NeedsPeft, make_plan
from webui.models.prompting.system_prompt import with_system
from webui.models.stored.tensors import main_dtype, read_tensors
from webui.verify.weights.tensors import compare

IDS = torch.arange(3, 40).unsqueeze(0)
ATTENTION = {"target_modules": ["q_proj", "v_proj"]}


def plain(folder):
    model, info = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not info["missing_keys"]
    return model.eval()


def make_adapter(base, folder, config=None, strength=0.05, added_tokens=0, **options):
    """An adapter made by PEFT alone, and the model that it is."""
    model = plain(base)
    if added_tokens:
        tokenizer = AutoTokenizer.from_pretrained(base)
        tokenizer.add_tokens([f"<new{number}>" for number in range(added_tokens)])
        tokenizer.save_pretrained(folder)
        model.resize_token_embeddings(len(tokenizer))
    with warnings.catch_warnings(action="ignore"):
        model = get_peft_model(model, config or LoraConfig(**{"r": 4, "target_modules": "all-linear"} | options))
        for parameter in model.parameters():
            parameter.data += strength * torch.randn_like(parameter) * parameter.requires_grad
        model.save_pretrained(folder)
    return Source(base=str(base), weights=base, adapter=folder), model.eval()


def merged(source, tmp_path, dtype="float32"):
    folder = tmp_path / "merged"
    folder.mkdir()
    write_merged(source, folder, dtype, Run(None, tmp_path, Events(tmp_path)))
    return folder


def shard_of_each_tensor(folder):
    return {name: info.file.name for name, info in read_tensors(folder).items()}


def assert_same_model(folder, tuned, base):
    with torch.no_grad():
        expected = tuned(IDS).logits
        torch.testing.assert_close(plain(folder)(IDS).logits, expected, atol=2e-4, rtol=1e-4)
        assert (plain(base)(IDS).logits[..., :400] - expected[..., :400]).abs().max() > 0.02


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True},
        {"use_dora": True},
        {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"layers.1.mlp.up_proj": 64}},
        {"target_modules": ["embed_tokens", "q_proj"]},
        {"target_modules": ["lm_head"]},
        ATTENTION | {"modules_to_save": ["embed_tokens", "lm_head"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"]},
        ATTENTION | {"modules_to_save": ["norm"]},
        ATTENTION | {"added_tokens": 40},
        ATTENTION | {"added_tokens": 40, "modules_to_save": ["embed_tokens", "lm_head"]},
    ],
    ids=str,
)
def test_merged_equals_adapter(tmp_path, tied, options):
    base = tiny.make_model(tmp_path / "base", tie_word_embeddings=tied)
    source, tuned = make_adapter(base, tmp_path / "adapter", **options)
    make_plan(source)  # it streams
    folder = merged(source, tmp_path)
    assert_same_model(folder, tuned, base)
    torch.testing.assert_close(load_model(source, "float32")(IDS).logits, tuned(IDS).logits)  # served unmerged
    assert compare(Source(base="merged", weights=folder), source).problem is None
    assert len(AutoTokenizer.from_pretrained(folder)) == 480 + options.get("added_tokens", 0)


@pytest.mark.parametrize("family", ["gpt2", "qwen3", "phi3", "gemma3_text", "qwen3_5"])
def test_merged_equals_adapter_in_other_families_and_keeps_names_and_shards(tmp_path, family):
    base = tiny.make_model(tmp_path / "base", family, shard="100KB")
    source, tuned = make_adapter(base, tmp_path / "adapter")
    make_plan(source)
    folder = merged(source, tmp_path)
    assert_same_model(folder, tuned, base)
    assert shard_of_each_tensor(folder) == shard_of_each_tensor(base)
    assert len(set(shard_of_each_tensor(folder).values())) > 1


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", IA3Config(target_modules=["k_proj", "down_proj"], feedforward_modules=["down_proj"])),
        ("llama", LoraConfig(r=4, init_lora_weights="pissa", **ATTENTION)),
        ("mixtral", LoraConfig(r=4, target_modules=["q_proj"], target_parameters=["mlp.gate.weight"])),
    ],
    ids=["ia3", "pissa", "router"],
)
def test_what_cannot_stream_is_merged_by_peft(tmp_path, family, config):
    base = tiny.make_model(tmp_path / "base", family)
    source, tuned = make_adapter(base, tmp_path / "adapter", config)
    with pytest.raises(NeedsPeft):
        make_plan(source)
    assert_same_model(merged(source, tmp_path), tuned, base)


def test_only_the_dtype_and_the_system_prompt_change_in_the_bases_files(trained, base):
    folder = trained.workspace.models / "merged"
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        assert (folder / name).read_bytes() == (base / name).read_bytes()
    assert (folder / "chat_template.jinja").read_text() == with_system(tiny.TEMPLATE, SYSTEM)
    before = json.loads((base / "config.json").read_text())
    after = json.loads((folder / "config.json").read_text())
    assert after == before | {"dtype": "float32"} != before
    assert not list(folder.glob("adapter*"))


@pytest.mark.parametrize(("strength", "dtype"), [(0.05, "bfloat16"), (1e-3, "float16"), (1e-5, "float32")])
def test_the_default_precision_is_the_first_that_keeps_the_update(base, tmp_path, strength, dtype):
    folder = merged(make_adapter(base, tmp_path / "adapter", strength=strength)[0], tmp_path, None)
    assert main_dtype(read_tensors(folder)) == json.loads((folder / "config.json").read_text())["dtype"] == dtype
    warned = [problem.code for problem in read_state(tmp_path).problems]
    assert warned == ([] if dtype == "bfloat16" else ["precision_raised"])


@pytest.mark.parametrize(
    ("damage", "key"),
    [
        (lambda t: {k.replace("layers", "blocks"): v for k, v in t.items()}, "adapter_mismatch.names"),
        (lambda t: {k: torch.empty(0) for k in t}, "adapter_mismatch.empty"),
        (lambda t: dict(list(t.items())[1:]), "adapter_mismatch.half"),
        (lambda t: {k: v * torch.nan for k, v in t.items()}, "not_finite.merged"),
    ],
)
def test_a_damaged_adapter_is_refused(base, tmp_path, damage, key):
    source, _ = make_adapter(base, tmp_path / "adapter")
    file = source.adapter / "adapter_model.safetensors"
    save_file(damage({name: tensor.clone() for name, tensor in load_file(file).items()}), file)
    with pytest.raises(ProblemError) as refused:
        merged(source, tmp_path)
    assert refused.value.problem.key == key


@pytest.mark.parametrize(("other", "status"), [({"intermediate_size": 96}, "failed"), ({"seed": 1}, "succeeded")])
def test_the_wrong_base_is_named_and_the_offered_merge_passes(manager, trained, tmp_path, other, status):
    copy_models(trained, manager, "tuned")
    job = run(manager, MergeSpec(adapter="tuned", name="m", base=str(tiny.make_model(tmp_path / "other", **other))))
    assert (job.status, codes(job)[0], job.went_well) == (status, "wrong_base", False)
    assert ("m" in manager.workspace.model_names()) == (status == "succeeded")
    assert settle(manager, manager.submit(fix_of(job.state.problems[0]))).state.verdict == "pass"


def test_another_tools_adapter_gets_a_reference_from_disk_and_is_left_alone(manager, base, tmp_path):
    folder = make_adapter(base, tmp_path / "adapter")[0].adapter
    before = sorted(folder.iterdir())
    report = run(manager, MergeSpec(adapter=str(folder), name="m")).state.report
    assert (report.reference, report.checks["drift"].status) == ("disk", "pass")
    assert report.tuning_kept == pytest.approx(1, abs=0.02)
    assert sorted(folder.iterdir()) == before


def test_what_a_loader_would_drop_or_refuse_to_save_is_kept_and_its_loss_is_noticed(tmp_path):
    base = tiny.make_model(tmp_path / "base")
    source, _ = make_adapter(base, tmp_path / "adapter")
    edit_weights(base, lambda tensors: tensors | {"mtp.head.weight": torch.ones(2, 2), "mtp.steps": torch.tensor(3)})
    edit_json(base / "generation_config.json", do_sample=False, temperature=0.5)  # transformers won't save this
    (base / "preprocessor_config.json").write_text("{}")
    folder = merged(source, tmp_path)
    candidate = Source(base="merged", weights=folder)
    assert load_file(folder / "model.safetensors")["mtp.steps"] == 3 and compare(candidate, source).problem is None
    assert (folder / "generation_config.json").read_bytes() == (base / "generation_config.json").read_bytes()

    (folder / "preprocessor_config.json").unlink()
    assert compare(candidate, source).problem.code == "missing_file"
    (folder / "preprocessor_config.json").write_text("{}")
    edit_weights(folder, lambda tensors: {name: tensor for name, tensor in tensors.items() if "mtp" not in name})
    assert compare(candidate, source).problem.key == "weights_mismatch.dropped"


def test_embeddings_trained_apart_and_tied_again_are_caught(base, tmp_path):
    source, _ = make_adapter(base, tmp_path / "adapter", modules_to_save=["embed_tokens", "lm_head"], **ATTENTION)
    folder = merged(source, tmp_path)
    edit_json(folder / "config.json", tie_word_embeddings=True)
    assert compare(Source(base="merged", weights=folder), source).problem.key == "weights_mismatch.tied"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_pefts_own_merge_matches_in_any_precision_unless_rslora_is_ignored(base, tmp_path, dtype):
    source, _ = make_adapter(base, tmp_path / "adapter", use_rslora=True)

    def found(rslora):
        edit_json(source.adapter / "adapter_config.json", use_rslora=rslora)
        model = PeftModel.from_pretrained(plain(base).to(dtype), source.adapter, autocast_adapter_dtype=False)
        model.merge_and_unload().save_pretrained(tmp_path / "theirs")
        edit_json(source.adapter / "adapter_config.json", use_rslora=True)
        return compare(Source(base="theirs", weights=tmp_path / "theirs"), source).problem

    assert found(True) is None
    assert (found(False).code, round(found(False).params["scale"], 1)) == ("tuning_changed", 0.5)


@pytest.mark.parametrize("level", ["model.language_model.", "_orig_mod.model.", "module.model."])
def test_an_adapter_from_a_model_that_was_wrapped_otherwise_is_told_so(manager, base, tmp_path, level):
    source, _ = make_adapter(base, tmp_path / "adapter")

    def renamed(tensors):
        return {name.replace("model.layers.", f"{level}layers."): tensor for name, tensor in tensors.items()}

    edit_weights(source.adapter, renamed, "adapter_model.safetensors")
    [found] = run(manager, MergeSpec(adapter=str(source.adapter), name="m")).state.problems
    assert found.key == "adapter_mismatch.wrapped"
    assert found.params["theirs"] == found.params["ours"].replace("model.", level)


def test_an_adapter_with_a_bias_of_its_own_is_served_and_not_merged(manager, base, tmp_path):
    source, _ = make_adapter(base, tmp_path / "adapter", lora_bias=True)
    [found] = run(manager, MergeSpec(adapter=str(source.adapter), name="m")).state.problems
    assert found.key == "merge_unsupported.bias"
    assert run(manager, VerifySpec(target=str(source.adapter))).state.report.checks["kept"].status == "pass"


@pytest.mark.parametrize("name", ["trainable_params.bin", "vit.safetensors"])
def test_an_adapter_is_not_merged_without_the_weights_beside_it(manager, trained, name):
    folder = copy_models(trained, manager, "tuned")
    for file in (name, "optimizer.pt", "training_args.bin", "rng_state.pth"):
        (folder / file).touch()
    job = run(manager, MergeSpec(adapter="tuned", name="merged"))
    assert (job.status, job.state.problems[0].params["files"]) == ("failed", [name])
