"""CUDA graphs and compiled blocks must change nothing but the time. The card is emulated: see also `tests/gpu`."""

from functools import partial

import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.cards.emulated import EmulatedGraphs, as_on_a_card
from tests.forward.test_tree import (
    ROWS,
    assert_nearly_equal,
    batches,
    gradients,
    padded_gradients,
    trained_parameters,
    tuned,
)
from tests.generation.test_engine import PROMPTS, assert_as_transformers, engine_of, loaded, published
from tests.support import in_this_process, tiny_training, weights
from webui.data.tokenize.chat_format import Example
from webui.forward import proving, training_graph
from webui.forward.micro_batching import MicroBatching, Recomputation
from webui.forward.passes import Passes
from webui.forward.prefix_tree import flash
from webui.generation import decode_graphs, scheduler
from webui.generation.batch import ContinuousBatch
from webui.generation.request import Request
from webui.models.backend import Backend

__all__ = ["tuned"]
_SEQUENCES = [[prompt] * 60 + [4] * (number % 3) + [number, 8, 9] for prompt in (5, 6) for number in range(10, 17)]
BEHIND_LONG_PROMPTS = [Example(ids, ids) for ids in _SEQUENCES]
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def card(monkeypatch):
    as_on_a_card(monkeypatch)


def with_graph(model, max_tokens=10_000):
    passes = Passes(model)
    assert proving.use_tree_if_exact(passes, ROWS, 100) is None
    proving.fuse_if_exact(passes)
    proving.use_graph_if_exact(passes, max_tokens)
    return passes


def row_of(tokens):
    return [Example([5] * tokens, [5] * tokens)]


@pytest.mark.parametrize("family", ["qwen3", "mistral", "gemma3_text", "granite", "qwen3_5"])
def test_micro_batches_of_any_shape_add_up_to_the_padded_batchs_gradient(tuned, family):
    model = tuned(family)
    passes = with_graph(model)
    passes.graph.patience = 0

    @settings(max_examples=4, suppress_health_check=[HealthCheck.too_slow])
    @given(st.lists(batches(), min_size=2, max_size=2))
    @example([BEHIND_LONG_PROMPTS, ROWS])
    def check(micro_batches):
        model.zero_grad()
        replays = EmulatedGraphs.replays
        for rows in micro_batches:
            passes.summed_loss(model, rows).backward()
        assert EmulatedGraphs.replays == replays + 4
        got = torch.cat([weight.grad.flatten() for weight in trained_parameters(model)])
        assert_nearly_equal(got, sum(padded_gradients(model, rows) for rows in micro_batches))

    check()


def test_a_graph_is_captured_once_for_like_trees_and_never_between_large_ones(tuned):
    passes = with_graph(tuned("llama"), max_tokens=200)

    def captures(*lengths):
        before = EmulatedGraphs.captures
        for tokens in lengths:
            passes.summed_loss(passes.model, row_of(tokens)).backward()
        return (EmulatedGraphs.captures - before) // 2

    assert captures(300, 20, 300, 20, 300) == 0
    assert captures(50, 50, 50, 20, 54, 3) == 1
    assert captures(100, 20, 100) == 1


def test_a_backward_pass_whose_activations_were_overwritten_is_refused(tuned):
    passes = with_graph(tuned("llama"))
    passes.graph.patience = 0
    first = passes.summed_loss(passes.model, row_of(20))
    passes.summed_loss(passes.model, row_of(10))
    with pytest.raises(RuntimeError, match="must come before"):
        first.backward()


def test_a_graph_that_misses_a_change_of_its_inputs_fails_the_proof(tuned, monkeypatch, capsys):
    class WithOldPositions(training_graph.PaddedTree):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            del self.tensors[1]

    monkeypatch.setattr(training_graph, "PaddedTree", WithOldPositions)
    assert with_graph(tuned("llama")).graph is None
    assert "A CUDA graph is not used" in capsys.readouterr().out


def test_a_model_that_waits_for_the_card_gets_no_graph_and_no_tick(tuned, capsys):
    model = tuned("glm4", seed=2)
    model.get_decoder().norm.register_forward_hook(lambda _, __, output: output * bool(output.sum()))
    assert with_graph(model).graph is None
    log = capsys.readouterr().out
    assert "No CUDA graph could be captured" in log and "A CUDA graph is used" not in log


@pytest.mark.parametrize(
    ("family", "recomputation"),
    [
        ("granite", Recomputation(1)),
        slow("qwen3", Recomputation(1, 4)),
        slow("qwen3_5", Recomputation(2, 4)),
        slow("gemma4", Recomputation()),
    ],
)
def test_compiled_blocks_give_the_same_gradients_and_take_any_tree_without_compiling_again(
    tuned, monkeypatch, family, recomputation
):
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    model = tuned(family, seed=3)
    passes = Passes(model)
    assert proving.use_tree_if_exact(passes, ROWS, 100) is None
    proving.fuse_if_exact(passes)
    untiled = Recomputation(recomputation.layers)  # for the rows on which it is compiled
    passes.micro_batching = MicroBatching(2000, recomputation=lambda tokens: untiled if tokens > 999 else recomputation)
    proving.compile_if_exact(passes)
    assert passes.is_compiled and not passes.fused
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows in (BEHIND_LONG_PROMPTS, ROWS, row_of(2), row_of(9)):
            got = gradients(model.train(), passes.summed_loss(model, rows))
            assert_nearly_equal(got, padded_gradients(model, rows))


def test_without_a_compiler_the_training_keeps_its_path(tuned, monkeypatch, capsys):
    def no_compiler(*_):
        raise FileNotFoundError("gcc")

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=no_compiler))
    passes = with_graph(tuned("llama", seed=4))
    passes.graph = None
    proving.compile_if_exact(passes)
    assert passes.fused and not passes.is_compiled and "torch.compile is not used" in capsys.readouterr().out
    with passes.with_own_layers():
        assert passes.summed_loss(passes.model, ROWS).isfinite()


@pytest.mark.parametrize(("worth_seconds", "is_compiled"), [(180, False), (0, True)])
def test_only_a_long_training_is_compiled(manager, base, monkeypatch, capsys, worth_seconds, is_compiled):
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    monkeypatch.setattr(Backend, "runs_triton", True)
    monkeypatch.setattr(Backend, "captures_graphs", False)
    monkeypatch.setattr("webui.training.model.fast_paths._WORTH_COMPILING_SECONDS", worth_seconds)
    in_this_process(manager, tiny_training(base, "a", max_steps=3))
    assert ("own layers under torch.compile" in capsys.readouterr().out) == is_compiled
    assert any(tensor.any() for name, tensor in weights(manager.workspace.models / "a").items() if "lora_B" in name)


def test_a_training_learns_the_same_with_graphs(manager, base, monkeypatch, capsys):
    in_this_process(manager, tiny_training(base, "with", max_steps=8))
    assert "CUDA graphs for up to" in capsys.readouterr().out and EmulatedGraphs.replays > 10
    monkeypatch.setattr("webui.models.backend.Backend.captures_graphs", False)
    in_this_process(manager, tiny_training(base, "without", max_steps=8))
    with_graphs, without = (weights(manager.workspace.models / name) for name in ("with", "without"))
    torch.testing.assert_close(with_graphs, without, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5", "gemma4"])
def test_decoding_in_graphs_gives_transformers_replies(tmp_path, name):
    engine = engine_of(published(tmp_path, name))
    assert engine.batches and engine.runner.graph_patience
    replays = EmulatedGraphs.replays
    requests = [Request(prompt, 10 + 3 * number, (), top_logprobs=0) for number, prompt in enumerate(PROMPTS)]
    engine.complete(requests)
    assert EmulatedGraphs.replays >= replays + 10
    for request in requests:
        assert_as_transformers(request, engine.runner.model)


def test_with_flash_attention_a_long_prompt_is_read_in_whole_steps(base, monkeypatch):
    monkeypatch.setattr(scheduler, "_PLAIN_CONTEXT", 8)
    engine = engine_of(loaded(base))
    assert engine.batches
    batch = ContinuousBatch(engine.runner, engine.capacity(1000), 100, fall_back=pytest.fail)
    batch.add(request := Request(list(range(5, 305)), 1, (), top_logprobs=0))
    for _ in range(3):
        batch.step()
    assert_as_transformers(request, engine.runner.model)


def test_a_decode_graph_that_reads_other_keys_is_not_used(base, monkeypatch):
    slots_of = decode_graphs.slots_of
    monkeypatch.setattr(decode_graphs, "slots_of", lambda chunk: slots_of(chunk)[-2:])
    engine = engine_of(loaded(base))
    assert engine.batches and engine.runner.graph_patience is None


def test_an_engine_that_was_proved_under_autocast_leaves_flash_attention_alone_in_float32(base, monkeypatch):
    monkeypatch.setattr(Backend, "has_flash_attention", lambda backend, dtype: dtype != torch.float32)
    engine = engine_of(loaded(base))
    with engine.passes.mixed_precision("bfloat16"):
        assert engine.batches and engine.runner.uses_flash_attention
    monkeypatch.setattr(flash, "varlen_attn", pytest.fail)
    engine.complete([request := Request(PROMPTS[0], 12, (), top_logprobs=0)])
    assert_as_transformers(request, engine.runner.model)
