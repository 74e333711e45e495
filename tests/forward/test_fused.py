"""The fused decoder: where it is used, and what it must leave as it was. `test_tree.py` holds it to padded batches."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.utils.flop_counter import FlopCounterMode

from tests import tiny
from tests.forward.test_tree import ROWS, assert_nearly_equal, gradients, padded_gradients
from tests.support import in_this_process, tiny_training, weights
from tests.tiny import GRANITE
from webui.forward import matmul, proving
from webui.forward.fused import projection
from webui.forward.fused.projection import AdapterSpan, Projection, RoundedProjection, Update
from webui.forward.passes import Passes
from webui.models import load
from webui.models.backend import Backend
from webui.models.family import Family, families
from webui.models.locate import Source


def passes_of(folder, family="llama", config=None, quantize=None, **lora):
    weights = tiny.make_model(folder, family, **config or {})
    model = load.load_model(Source(base="m", weights=weights, quantize=quantize), "float32")
    lora = {"target_modules": "all-linear", "init_lora_weights": False} | lora
    passes = Passes(get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", r=4, **lora)).eval())
    assert proving.use_tree_if_exact(passes, ROWS, 100) is None
    proving.fuse_if_exact(passes)
    return passes


def fused_gradients(passes):
    return gradients(passes.model, passes.summed_loss(passes.model, ROWS))


@pytest.mark.parametrize(
    ("family", "config", "lora"),
    [
        ("llama", {}, {"target_modules": ["v_proj", "up_proj"], "layers_to_transform": [1]}),
        ("llama", {}, {"rank_pattern": {"k_proj": 7}, "alpha_pattern": {"q_proj": 3}, "use_rslora": True}),
        ("llama", {}, {"trainable_token_indices": [5, 6]}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "rope_scaling": {"rope_type": "yarn", "factor": 4.0}}, {}),
        ("qwen3", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}, {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("as_on_gpu", [False, True])
def test_any_plain_adapter_gets_the_gradients_of_pefts_own_layers(
    tmp_path, monkeypatch, family, config, lora, as_on_gpu
):
    monkeypatch.setattr(Backend, "joins_weights", not as_on_gpu)
    monkeypatch.setattr(Backend, "has_fused_rms_norm", as_on_gpu)
    passes = passes_of(tmp_path, family, config, **lora)
    assert_nearly_equal(fused_gradients(passes), padded_gradients(passes.model, ROWS))


@pytest.mark.parametrize(
    ("family", "config", "lora"),
    [
        ("llama", {}, {"use_dora": True}),
        ("llama", {}, {"modules_to_save": ["input_layernorm"]}),
        ("llama", {"attention_bias": True}, {"bias": "all"}),
        ("llama", {"hidden_act": "gelu"}, {}),
        ("glm4", {}, {}),
        ("granitemoehybrid", GRANITE | {"num_local_experts": 4}, {"target_modules": ["q_proj"]}),
        ("granitemoehybrid", GRANITE | {"position_embedding_type": "nope"}, {}),
    ],
    ids=str,
)
def test_a_model_with_other_layers_keeps_its_own(tmp_path, family, config, lora):
    assert passes_of(tmp_path, family, config, **lora).fused is None


@pytest.mark.parametrize(("family", "config"), [("qwen2", {}), ("qwen3", {}), ("granitemoehybrid", GRANITE)])
@pytest.mark.parametrize("as_on_amd", [False, True])
def test_a_base_in_nf4_gets_the_gradients_of_pefts_own_layers(tmp_path, monkeypatch, family, config, as_on_amd):
    monkeypatch.setattr(Backend, "has_faster_onednn", as_on_amd)
    passes = passes_of(tmp_path, family, config, quantize="nf4")
    assert passes.model.is_loaded_in_4bit and passes.fused
    assert_nearly_equal(fused_gradients(passes), padded_gradients(passes.model, ROWS))


def test_a_decoder_that_computes_something_else_fails_the_proof(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(families(), "smollm3", Family("smollm3", has_fused_decoder=True))
    assert passes_of(tmp_path, "smollm3", {"no_rope_layers": [1, 0]}).fused is None
    assert "The fused decoder is not used" in capsys.readouterr().out


def test_a_wrong_gradient_of_lora_a_fails_the_proof_of_a_new_adapter_which_stays_zero(tmp_path, monkeypatch):
    assert passes_of(tmp_path / "right", init_lora_weights=True).fused
    backward = projection._Projected.backward

    def with_a_doubled(context, gradient):
        _, of_inputs, of_down, of_up = backward(context, gradient)
        return None, of_inputs, 2 * of_down, of_up

    monkeypatch.setattr(projection._Projected, "backward", with_a_doubled)
    passes = passes_of(tmp_path / "wrong", init_lora_weights=True)
    assert passes.fused is None
    assert not any(weight.any() for name, weight in passes.model.named_parameters() if "lora_B" in name)


def test_the_joined_weights_are_held_once_and_a_disabled_adapter_does_nothing(tmp_path):
    passes = passes_of(tmp_path)
    keys = passes.model.get_decoder().layers[0].self_attn.k_proj.base_layer.weight
    assert keys.untyped_storage().data_ptr() == passes.fused.weights[0].data_ptr()
    with passes.model.disable_adapter():
        got = passes.token_losses(passes.model, ROWS)
        with passes.with_own_layers():
            torch.testing.assert_close(got, passes.token_losses(passes.model, ROWS))


def test_tokens_without_a_loss_take_less_work_than_in_the_models_own_layers(tmp_path):
    passes = passes_of(tmp_path)
    row = ROWS[0].cut(12)
    row.labels[:9] = [-100] * 9

    def work():
        with FlopCounterMode(display=False) as counter:
            passes.summed_loss(passes.model, [row]).backward()
        return counter.get_total_flops()

    fused_work = work()
    with passes.with_own_layers():
        assert 0 < fused_work < 0.8 * work()


def test_products_in_bfloat16_change_a_gradient_by_their_rounding_and_a_score_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr("webui.models.backend.Backend.has_faster_bfloat16", True)
    passes = passes_of(tmp_path, "mistral", {"sliding_window": 7})
    exact = fused_gradients(passes)
    with torch.no_grad():
        exact_losses = passes.token_losses(passes.model, ROWS)
    proving.use_bfloat16_if_close(passes)
    assert 1e-4 < (fused_gradients(passes) - exact).norm() / exact.norm() < 0.05
    with torch.no_grad():
        assert passes.token_losses(passes.model, ROWS).equal(exact_losses)
    passes.stop_rounding()
    assert fused_gradients(passes).equal(exact)


def test_an_update_that_is_smaller_than_bfloat16s_rounding_is_kept_on_average():
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 256, bias=False).requires_grad_(False)
    rounded = RoundedProjection(Projection(torch.float32, layer))
    inputs, down, up = (torch.randn(shape).bfloat16() for shape in [(512, 256), (256, 4), (4, 256)])
    update = Update(down * 5e-6, up)
    moved = rounded(inputs, [AdapterSpan(slice(None), update)]).float() - rounded(
        inputs, [AdapterSpan(slice(None), None)]
    )
    wanted = inputs.float() @ update.down.float() @ up.float()
    assert float((moved * wanted).sum() / wanted.square().sum()) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("options", "is_fused", "is_rounded"),
    [({}, True, True), ({"precision": "float32"}, True, False), ({"lora_dropout": 0.1}, False, False)],
    ids=str,
)
def test_a_training_rounds_only_where_the_user_chose_no_precision(
    manager, base, monkeypatch, capsys, options, is_fused, is_rounded
):
    monkeypatch.setattr(matmul, "are_faster_in_bfloat16", lambda weights: True)
    in_this_process(manager, tiny_training(base, "a", max_steps=2, **options))
    log = capsys.readouterr().out
    assert ("The fused decoder is used" in log, "bfloat16 is used" in log) == (is_fused, is_rounded)
    paths = next(line for line in log.splitlines() if "Paths in use: prefix tree" in line)
    assert ("fused decoder" in paths, "own layers" in paths, "bfloat16" in paths) == (
        is_fused,
        not is_fused,
        is_rounded,
    )
    assert {tensor.dtype for tensor in weights(manager.workspace.models / "a").values()} == {torch.float32}
