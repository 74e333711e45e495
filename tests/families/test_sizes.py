"""What is read from a published config, held to transformers and to autograd."""

import json

import pytest
import torch
from transformers import AutoConfig

from tests.families import defaults
from tests.families.build import TINY, empty_model, shrunk
from tests.families.published import FAMILIES, GEMMA3, GPT_OSS, MISTRAL, QWEN3_5
from tests.support import tiny_training
from tests.training.test_fit import measured_token_bytes
from webui.kinds.deploy.room import float32_outgrows
from webui.models.device_profile import CPU
from webui.models.size.shape import shape_of
from webui.models.size.sizes import DEFAULTS, sizes_of
from webui.system.devices import Device
from webui.training.memory import estimation
from webui.training.model.lora import add_adapter

GB = 2**30
# Wide enough that what is kept of each token is as it is in the published model, but for the scale.
NARROW = TINY | {"hidden_size": 256, "intermediate_size": 768, "moe_intermediate_size": 96, "head_dim": 64}
NARROW |= {"shared_intermediate_size": 768}
NARROW |= {"global_head_dim": 128, "linear_key_head_dim": 128, "linear_value_head_dim": 128}
NARROW |= {"hidden_size_per_layer_input": 32, "vocab_size": 1000, "vocab_size_per_layer_input": 1000}


def described(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_the_listed_defaults_are_those_of_the_installed_transformers():
    listed = json.loads(DEFAULTS.read_text())
    types = {family.text["model_type"] for family in FAMILIES.values()}
    assert {each: listed[each] for each in types} == {each: defaults.declared(each) for each in types}


def test_what_gemma_3_leaves_to_defaults_is_read_as_transformers_reads_it(tmp_path):
    sizes = sizes_of(described(tmp_path, GEMMA3.config))
    assert (sizes.context, sizes.vocabulary, sizes.heads, sizes.key_heads) == (131_072, 262_208, 8, 4)


@pytest.mark.parametrize("is_saved_again", [False, True], ids=["published", "saved by transformers"])
@pytest.mark.parametrize("name", FAMILIES)
def test_parameters_and_context_are_counted_from_the_config(tmp_path, name, is_saved_again):
    with torch.device("meta"):
        model = empty_model(tmp_path, FAMILIES[name].config)
    if is_saved_again:
        AutoConfig.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert shape_of(tmp_path).parameters == pytest.approx(model.num_parameters(), rel=0.02)
    assert sizes_of(tmp_path).context == model.config.get_text_config().max_position_embeddings


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_tokens_activations_are_estimated_as_autograd_keeps_them(tmp_path, monkeypatch, name, precision):
    # Such a processor takes another attention, which keeps less. The estimate is for the one that all have.
    monkeypatch.setattr("webui.models.backend.Backend.has_faster_bfloat16", False)
    config = shrunk(FAMILIES[name], NARROW, layers=6)
    config.pop("quantization_config", None)
    for each in (config, config.get("text_config", {})):
        each["pad_token_id"] = 0
        each["vocab_size"] = NARROW["vocab_size"]
    model = empty_model(tmp_path, config).to(getattr(torch, precision))
    spec = tiny_training(tmp_path, "a", precision=precision, lora_rank=8, lora_alpha=8)
    shape = shape_of(tmp_path)
    model = add_adapter(model, spec, with_experts=estimation.trains_experts(spec, shape))
    longest = 12  # where attention keeps every score, the measure's two rows differ by as much as one of this length
    assert estimation.token_bytes(shape, spec, longest, CPU) == pytest.approx(
        measured_token_bytes(model, spec), rel=0.15
    )


def needed_gigabytes(folder, config, lengths):
    devices = [Device("cuda:0", "H100", 80 * GB), Device("cpu", "CPU", 512 * GB)]
    asked = tiny_training("m", "a", devices=None, quantize="none")
    return estimation.choose(asked, shape_of(described(folder, config)), lengths, devices).needed_bytes / 1e9


@pytest.mark.parametrize(("family", "weights_gigabytes"), [(GPT_OSS, 41.8), (MISTRAL, 48.0)], ids=["mxfp4", "fp8"])
def test_a_checkpoint_that_is_unpacked_to_train_is_estimated_at_its_unpacked_size(tmp_path, family, weights_gigabytes):
    needed = needed_gigabytes(tmp_path, family.config, estimation.Lengths(longest=100, mean=50))
    assert weights_gigabytes < needed < 1.25 * weights_gigabytes


def test_a_hybrid_is_estimated_on_padded_rows(tmp_path):
    uneven = needed_gigabytes(tmp_path, QWEN3_5.config, estimation.Lengths(longest=60, mean=10))
    assert uneven == needed_gigabytes(tmp_path, QWEN3_5.config, estimation.Lengths(longest=60, mean=60))


@pytest.mark.parametrize(("card_gigabytes", "is_offered"), [(12, False), (24, True), (80, False)])
def test_the_adapter_is_offered_where_only_float32_keeps_a_merge_off_the_card(tmp_path, card_gigabytes, is_offered):
    cards = [Device("cuda:0", "card", card_gigabytes * GB)]
    assert bool(float32_outgrows(described(tmp_path, FAMILIES["llama3"].config), cards)) == is_offered
