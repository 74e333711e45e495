"""The estimate and its choices, on described hardware."""

import json

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests import tiny
from tests.forward.test_tree import ROWS as TREE_ROWS
from tests.rows import SAMPLE
from tests.support import tiny_training, tuneproof
from webui.core.problems import ProblemError
from webui.forward import proving
from webui.forward.logprobs import reply_logprobs
from webui.forward.passes import Passes
from webui.jobs.schedule import place
from webui.kinds.train.need import training_need
from webui.models import load, spread
from webui.models.device_profile import CPU
from webui.models.locate import Source
from webui.models.size.shape import shape_of
from webui.system.devices import Device
from webui.training.memory import estimation, measurement
from webui.training.model import fast_paths
from webui.training.model.lora import add_adapter

KEYS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
MODELS = {
    "0.5B": (896, 4864, 24, 14, 2, 151936),
    "7B": (3584, 18944, 28, 28, 4, 152064),
    "14B": (5120, 13824, 48, 40, 8, 152064),
    "32B": (5120, 27648, 64, 40, 8, 152064),
    "70B": (8192, 28672, 80, 64, 8, 128256),
}
ROWS = estimation.Lengths(longest=1024, mean=400, shared=20)
GRPO = {"objective": "grpo", "reward": ["length:9"], "processes": 1}


def machine(name):
    count, gigabytes = map(int, name.split("x"))
    cards = [Device(f"cuda:{at}", "", gigabytes * 2**30, has_bfloat16=gigabytes > 16) for at in range(count)]
    return [*cards, Device("cpu", "CPU", 2**39)]


def described(folder, name, **more):
    config = dict(zip(KEYS, MODELS[name], strict=True)) | {"model_type": "llama", "tie_word_embeddings": name == "0.5B"}
    (folder / "config.json").write_text(json.dumps(config | more))
    return folder


@pytest.mark.parametrize(
    ("hardware", "model", "options", "chosen"),
    [
        ("1x16", "0.5B", {}, ("float16", "none", "none", 1, True)),
        ("1x16", "7B", {}, ("float16", "nf4", "none", 1, True)),
        ("1x16", "32B", {}, ("float16", "nf4", "none", 1, False)),
        ("1x24", "7B", {}, ("bfloat16", "none", "none", 1, True)),
        ("1x24", "14B", {}, ("bfloat16", "nf4", "none", 1, True)),
        ("1x24", "7B", {"method": "full"}, ("bfloat16", "none", "none", 1, False)),
        ("2x24", "7B", {}, ("bfloat16", "none", "none", 1, True)),
        ("2x24", "7B", {"devices": "cuda:0,cuda:1"}, ("bfloat16", "none", "none", 2, True)),
        ("2x24", "14B", {}, ("bfloat16", "nf4", "none", 1, True)),
        ("2x24", "14B", {"quantize": "none"}, ("bfloat16", "none", "layers", 1, True)),
        ("2x24", "14B", {"quantize": "none", "processes": 2}, ("bfloat16", "none", "fsdp", 2, True)),
        ("2x24", "14B", {"sharding": "layers", "processes": 1}, ("bfloat16", "none", "layers", 1, True)),
        ("4x24", "70B", GRPO, ("bfloat16", "nf4", "layers", 1, True)),
        ("4x24", "70B", {}, ("bfloat16", "nf4", "layers", 1, True)),
        ("8x80", "32B", {}, ("bfloat16", "none", "none", 1, True)),
        ("8x80", "70B", {}, ("bfloat16", "nf4", "none", 1, True)),
        ("8x80", "7B", {"method": "full"}, ("bfloat16", "none", "fsdp", 8, True)),
        ("8x80", "70B", {"sharding": "fsdp"}, ("bfloat16", "none", "fsdp", 8, True)),
    ],
    ids=str,
)
def test_the_simplest_way_that_fits_is_chosen_and_the_queue_gives_it_its_cards(
    tmp_path, hardware, model, options, chosen
):
    asked, devices = tiny_training("m", "a", **{"devices": None} | options), machine(hardware)
    found = estimation.choose(asked, shape_of(described(tmp_path, model)), ROWS, devices)
    spec = found.spec
    assert (spec.precision, spec.quantize, spec.sharding, spec.processes, found.fits) == chosen, (
        found.needed_bytes / 2**30
    )
    told = {each.key for each in found.notes(asked)}
    assert ("made_to_fit.nf4" in told) == (spec.quantize == "nf4" and "quantize" not in options)
    assert ("made_to_fit.sharded" in told, "out_of_memory.estimate" in told) == (
        spec.sharding != "none" and "sharding" not in options,
        not found.fits,
    )
    assert len(found.devices) == (1 if (spec.sharding, spec.processes) == ("none", 1) else len(devices) - 1)
    need = training_need(asked, Source(base="m", weights=tmp_path), devices)
    assert len(place(need, [], devices)) == len(found.devices)


def test_checkpointing_is_on_only_where_a_long_row_needs_it(tmp_path):
    shape, asked = shape_of(described(tmp_path, "7B")), tiny_training("m", "a", devices=None)
    found = [
        estimation.choose(asked, shape, estimation.Lengths(longest=each), machine("1x24")).spec for each in (256, 4096)
    ]
    assert [each.activation_checkpointing for each in found] == ["off", "partial"]


def test_long_sampled_replies_count_in_the_estimate(tmp_path):
    shape = shape_of(described(tmp_path, "7B"))
    asked = tiny_training("m", "a", devices=None, objective="grpo", reward=["length:9"], batch_size=8, quantize="none")
    asked = asked.changed(activation_checkpointing="on")
    prompts = estimation.Lengths(longest=60, mean=40)
    short = estimation.choose(asked.changed(max_reply_tokens=16), shape, prompts, machine("1x24"))
    long = estimation.choose(asked.changed(max_reply_tokens=4096), shape, prompts, machine("1x24"))
    assert short.needed_bytes < 20 * 2**30 < 22 * 2**30 < long.needed_bytes
    assert long.fits  # 64 such replies would have a KV cache of 15 GB, so fewer run at once


@pytest.mark.parametrize("name", [*MODELS, "mixtral", "gpt2"])
def test_parameters_are_counted_from_the_config(tmp_path, name):
    described(tmp_path, name) if name in MODELS else AutoConfig.for_model(name).save_pretrained(tmp_path)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(tmp_path))
    assert shape_of(tmp_path).parameters == pytest.approx(model.num_parameters(), rel=0.01)


def measured_token_bytes(model, spec):
    """On the paths that a training takes."""
    passes = Passes(model)
    with passes.mixed_precision(spec.precision):
        if proving.use_tree_if_exact(passes, TREE_ROWS, 20):
            assert proving.use_sliced_loss_if_exact(passes, TREE_ROWS) is None
        fast_paths.fuse(passes)
        return measurement.measure_token_bytes(passes)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("options", [{}, {"lora_dropout": 0.1}, {"quantize": "nf4"}, {"method": "dora"}], ids=str)
def test_a_tokens_activations_are_estimated_as_autograd_keeps_them(tmp_path, options, precision):
    folder = tiny.make_model(tmp_path, hidden_size=256, intermediate_size=704, head_dim=64, num_hidden_layers=6)
    spec = tiny_training(folder, "a", **{"precision": precision, "lora_rank": 8, "lora_alpha": 8} | options)
    model = add_adapter(load.load_model(Source(base="m", weights=folder, quantize=spec.quantize), spec.precision), spec)
    assert estimation.token_bytes(shape_of(folder), spec, 10, CPU) == pytest.approx(
        measured_token_bytes(model, spec), rel=0.15
    )


def test_the_estimate_is_a_command_that_starts_nothing(manager, base):
    done = tuneproof(manager, "train", "--model", base, "--data", SAMPLE, "--name", "a", "--estimate", "--json")
    assert (
        "It fits." in done.stderr and json.loads(done.stdout)["metrics"]["estimated_bytes"] > 0 and not manager.recent()
    )


def test_a_large_model_is_spread_evenly_in_whole_blocks(tmp_path):
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(described(tmp_path, "70B")))
    roomy = spread.device_map(model, {**dict.fromkeys(range(4), 68 * 10**9), "cpu": 0}, 2, 2)
    places = [roomy[f"model.layers.{at}"] for at in range(80)]
    assert places == sorted(places) and all(15 <= places.count(card) <= 24 for card in range(4))
    assert roomy["lm_head"] == roomy["model.embed_tokens"] == 0
    assert all(any(f"{name}.".startswith(f"{each}.") for each in roomy) for name in model.state_dict())
    tight = spread.device_map(model, {0: 20 * 10**9, "cpu": 0}, 2, 2)
    assert [tight[f"model.layers.{at}"] for at in range(80)].count(0) == 9


@pytest.mark.parametrize("family", ["llama", "gpt2", "mixtral", "qwen3_5", "gemma4"])
def test_every_family_loads_by_its_device_map(tmp_path, family):
    source = Source(base="m", weights=tiny.make_model(tmp_path, family))
    plain, mapped = (load.load_model(source, "float32", placement=each) for each in ("cpu", {"cpu": 10**9, "disk": 0}))
    torch.testing.assert_close(*(list(reply_logprobs(each, [5, 6], [7])) for each in (plain, mapped)))


def test_cards_whose_copies_arrive_as_noise_are_refused():
    spread.check_copies(["cpu", "cpu"])
    with pytest.raises(ProblemError) as refused:
        spread.check_copies(["cpu", "cpu"], lambda values, _: values.flip(0))
    assert refused.value.problem.code == "tuning_changed"
