"""The built-in engine's batch must change nothing but the time."""

import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model

from tests import tiny
from tests.serve.asking import PROMPTS, replies, start_reply
from tests.support import edit_json, wait_for
from webui.core.problems import ProblemError
from webui.generation import scheduler
from webui.generation.runner import ModelRunner
from webui.models import load
from webui.models.backend import Backend
from webui.models.device_profile import CPU
from webui.models.locate import Source
from webui.serve.engines.builtin.model import ServedModel
from webui.serve.launch import Launch
from webui.serve.protocol.facts import LIKELIEST
from webui.serve.protocol.requests import ScoreRequest

NAMES = ["m", "a", "b", "a", "m", "b"]
SLIDING = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}


def launch_of(folder, family="llama", config=None, **second_adapter):
    """A base that is served as m, with the adapters a and b."""
    base = Source(base="tiny", weights=tiny.make_model(folder / "base", family, **config or {}))
    adapters = {}
    for name, options in {"a": {"r": 4}, "b": {"r": 2, "target_modules": ["o_proj"]} | second_adapter}.items():
        lora = LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **{"target_modules": "all-linear"} | options)
        get_peft_model(load.load_model(base, "float32"), lora).save_pretrained(folder / name)
        adapters[name] = base.model_copy(update={"adapter": folder / name})
    return Launch(source=base, name="m", adapters=adapters)


def batched(launch):
    model = ServedModel(launch.model_copy(update={"batches": True}))
    assert model.facts.not_batching is None
    return model


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    return launch_of(tmp_path_factory.mktemp("served"))


@pytest.fixture
def batching(launch):
    return batched(launch)


@contextmanager
def tokens_of_each_pass():
    seen = []

    def note(module, given):
        if isinstance(module, torch.nn.Embedding):
            seen.append(given[0].numel())

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield seen


def assert_same_replies(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        assert [step.token for step in one] == [step.token for step in other]
        assert [step.logprob for step in one] == pytest.approx([step.logprob for step in other], abs=1e-4)


@pytest.mark.parametrize(
    ("family", "config", "adapter", "is_fused"),
    [
        ("llama", {}, {}, True),
        ("mistral", {"sliding_window": 7}, {}, True),
        ("llama", {}, {"use_dora": True}, False),
        ("llama", {}, {"target_modules": ["o_proj", "embed_tokens"]}, False),
        ("gemma3_text", SLIDING, {}, False),
        ("mixtral", {}, {}, False),
        ("qwen3_5", {}, {}, False),
    ],
    ids=str,
)
def test_a_reply_is_the_same_alone_and_among_those_of_other_adapters(
    tmp_path, capsys, family, config, adapter, is_fused
):
    launch = launch_of(tmp_path, family, config, **adapter)
    model = batched(launch)
    assert ("The fused decoder is used" in capsys.readouterr().out) == is_fused
    sampling = {"tokens": 20, "names": NAMES, "temperature": 1, "seed": 3, "frequency_penalty": 1}
    together, order = replies(model, PROMPTS, **sampling)
    assert order != sorted(order)
    plain = ServedModel(launch)
    assert_same_replies(together, replies(plain, PROMPTS, **sampling)[0])
    torch.testing.assert_close(scores(model, PROMPTS, NAMES), scores(plain, PROMPTS, NAMES), atol=1e-4, rtol=0)


def scores(model, prompts, names):
    """All of the requests are waiting when the model gets to the first."""
    all_wait = threading.Event()
    model._thread.submit(all_wait.wait)
    reply = {"reply_ids": [7, 8, 9], "candidates": [[7, LIKELIEST], [8, LIKELIEST], [30, LIKELIEST]]}
    asked = [ScoreRequest(model=name, prompt_ids=prompt, **reply) for prompt, name in zip(prompts, names, strict=True)]
    results = list(map(model.score, asked))
    all_wait.set()
    return torch.tensor([result.result() for result in results])


def test_rows_that_are_scored_together_share_a_pass_and_a_prefix_for_each_adapter(batching):
    prompts = [[*range(10, 90)] * 20 + [last] for last in range(100, 106)]
    with tokens_of_each_pass() as seen:
        scores(batching, prompts, NAMES)
    assert seen == [1600 + 2 * 3] * 3


def test_requests_for_different_adapters_share_each_pass(batching):
    with tokens_of_each_pass() as seen:
        replies(batching, [[5], [5], [5]], tokens=200, names=["m", "a", "b"])
    assert max(seen) == 3


def test_a_prefix_is_computed_once_for_each_adapter_however_many_requests_follow(launch, batching):
    prompt = list(range(200, 400))
    counts = []
    for name, last in [("a", 5), ("a", 6), ("b", 6), ("a", 7)]:
        with tokens_of_each_pass() as seen:
            got, _ = replies(batching, [[*prompt, last]], tokens=2, names=[name])
        counts.append(sum(seen))
        assert_same_replies(got, replies(ServedModel(launch), [[*prompt, last]], tokens=2, names=[name])[0])
    assert counts == [202, 10, 202, 10]


def test_a_cpu_gives_back_the_cache_that_long_requests_took(launch, monkeypatch):
    monkeypatch.setattr(Backend, "profile", replace(CPU, idle_cache_bytes=1))
    model = batched(launch)
    prompt = [3 + number % 400 for number in range(2500)]
    replies(model, [prompt], tokens=1)
    with tokens_of_each_pass() as seen:
        model._thread.submit(int).result()  # the batch's turn is over
        replies(model, [prompt], tokens=1)
    assert sum(seen) == len(prompt)


def test_the_context_is_what_the_free_memory_holds_and_a_longer_one_is_refused(launch, monkeypatch):
    token_bytes = 2 * 2 * 2 * 16 * 4
    monkeypatch.setattr(Backend, "free_bytes", lambda _: CPU.step_bytes + int(3200 * token_bytes / CPU.cache_share))
    assert batched(launch).facts.context == 3200
    with pytest.raises(ProblemError, match="holds 3200 tokens"):
        batched(launch.model_copy(update={"context": 4000}))


def test_the_replies_of_a_step_that_fails_go_on_alone(batching, monkeypatch):
    whole, _ = replies(batching, PROMPTS[:2])

    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(ModelRunner, "run", run_out_of_memory)
    assert_same_replies(replies(batching, PROMPTS[:2])[0], whole)


def test_a_long_request_does_not_change_the_rotary_frequencies_of_a_short_one(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [9.0] * 8}
    launch = launch_of(tmp_path, "phi3", {"rope_parameters": rope, "original_max_position_embeddings": 64})
    prompts = [PROMPTS[0], [5, 6, 7]]
    model, plain = batched(launch), ServedModel(launch)
    assert_same_replies(replies(model, prompts)[0], replies(plain, prompts)[0])
    torch.testing.assert_close(scores(model, prompts, "mm"), scores(plain, prompts, "mm"), atol=1e-4, rtol=0)


def test_a_batch_that_computes_something_else_is_not_used(launch, monkeypatch):
    monkeypatch.setattr("webui.generation.runner.Segment", lambda tokens, adapter: (tokens, {}))
    assert ServedModel(launch.model_copy(update={"batches": True})).facts.not_batching == "continuous batching"


UNEVEN_PROMPTS = [[*range(10, 40 + 9 * number)] for number in range(4)]


def replies_that_wait_together(model, prompts):
    """Returns the requests, and the order of their tokens."""
    order = []
    started = model._thread.submit(
        lambda: [start_reply(model, prompt, 8, lambda _, own=prompt: order.append(own)) for prompt in prompts]
    )
    wait_for(lambda: all(request.is_over for request in started.result()), 120)
    return started.result(), order


def assert_same_as_alone(model, requests):
    for request in requests:
        [alone], _ = replies(model, [request.prompt], tokens=8)
        assert request.reply == [step.token for step in alone]


@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
def test_without_a_batch_the_requests_that_wait_share_each_pass(tmp_path, family):
    model = ServedModel(Launch(source=Source(base="tiny", weights=tiny.make_model(tmp_path, family)), name="m"))
    requests, order = replies_that_wait_together(model, UNEVEN_PROMPTS)
    assert order == UNEVEN_PROMPTS * 8
    assert_same_as_alone(model, requests)


def test_a_model_that_attends_to_padding_answers_one_request_at_a_time(launch):
    model = ServedModel(Launch(source=launch.source, name="m"))

    def drop_mask(_, arguments, options):
        return arguments, options | {"attention_mask": None}

    model._runner.engine.runner.model.register_forward_pre_hook(drop_mask, with_kwargs=True)
    requests, order = replies_that_wait_together(model, UNEVEN_PROMPTS)
    assert order == sorted(order)
    assert_same_as_alone(model, requests)


def test_a_request_that_crashes_its_padded_group_fails_alone(launch):
    model = ServedModel(Launch(source=launch.source, name="m"))

    def crash_on_one_token(_, arguments):
        assert 5 not in arguments[0][:, :-1]

    model._runner.engine.runner.model.get_input_embeddings().register_forward_pre_hook(crash_on_one_token)
    (faulty, *healthy), _ = replies_that_wait_together(model, [[5, *range(10, 40)], *UNEVEN_PROMPTS])
    assert isinstance(faulty.failure, AssertionError)
    assert_same_as_alone(model, healthy)


@pytest.mark.parametrize("is_bulk", [False, True])
def test_a_short_request_goes_ahead_of_long_prompts_unless_one_job_sent_all(launch, monkeypatch, is_bulk):
    batching = batched(launch.model_copy(update={"is_bulk": is_bulk}))
    assert batching.facts.batches_in_bulk == is_bulk
    monkeypatch.setattr(scheduler, "_SLOW_STEP", 0)  # a tiny model's steps are all quick
    order = []

    def start_all():
        for first_token in range(10, 14):
            start_reply(batching, [first_token, *[7] * 900], 1, lambda _: order.append("long"))
        start_reply(batching, [5, 6, 8], 8, lambda _: order.append("short"))

    batching._thread.submit(start_all)
    wait_for(lambda: len(order) == 12, 120)
    went_ahead = order[-4:] == ["long"] * 4
    assert went_ahead != is_bulk, order


@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_an_adapter_that_changes_its_base_is_served_only_by_itself(tmp_path, start):
    launch = launch_of(tmp_path)
    edit_json(tmp_path / "b" / "adapter_config.json", init_lora_weights=start)
    with pytest.raises(ProblemError, match="b changes its base's weights"):
        ServedModel(launch)
    assert ServedModel(Launch(source=launch.adapters["b"], name="b")).context
