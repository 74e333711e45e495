"""What each job asks of a card, counted on the stand-in at the models' full sizes. These are counts, not timings."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
import torch

from tests.cards import jobs
from tests.cards.models import described
from tests.cards.stand_in import StandInCard
from tests.support import slow_unless
from webui.admission.sizing import Footprint
from webui.core.events import Events, Run
from webui.generation.runner import ModelRunner
from webui.models.size.shape import shape_of
from webui.serve.registry import engines
from webui.training.batching import Batcher
from webui.training.config import TrainSpec
from webui.training.grpo.rollouts import Rollout, RolloutGroup
from webui.training.memory import estimation, measurement
from webui.training.objective import TrainingSetup, objectives

ROWS = 8
ROW_TOKENS = 512
CHATS = 32
TOKEN_BYTES = 8
LOGPROB_BYTES = 4


@dataclass(frozen=True)
class Case:
    model: str
    card_gigabytes: int
    quantize: str
    launches_in_a_micro_batch: int
    megabytes_for_a_trained_token: int  # read and written outside the matmuls
    launches_in_a_decode_step: int


CASES = {
    "0.6B": Case("Qwen/Qwen3-0.6B", 8, "none", 5500, 15, 1700),
    "4B": Case("Qwen/Qwen3-4B-Instruct-2507", 24, "none", 7000, 36, 2100),
    "8B in NF4": Case("Qwen/Qwen3-8B", 12, "nf4", 7700, 90, 2400),
    "hybrid": Case("Qwen/Qwen3.5-2B", 16, "none", 17_500, 124, 2500),
    "experts": Case("Qwen/Qwen3-30B-A3B", 80, "none", 27_500, 270, 4400),
    "experts in NF4": Case("Qwen/Qwen3-30B-A3B", 24, "nf4", 30_000, 400, 6000),
}
IN_CI = ("0.6B", "8B in NF4")


@pytest.fixture(scope="module", params=[slow_unless(name in IN_CI, name) for name in CASES])
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def trained(case, tmp_path_factory):
    folder = described(tmp_path_factory.mktemp("card"), case.model)
    source, chat = jobs.with_tokenizer(folder)
    with StandInCard(case.card_gigabytes).plugged_in() as card:
        training = jobs.start_training(card, folder, jobs.rows_of(ROWS, ROW_TOKENS))
        with card.counting() as step:
            training.step()
        with card.counting() as scoring:
            answer_tokens = jobs.score(training, chat, jobs.conversations(32))
        with card.counting() as recording:
            reference = jobs.record_reference(training, source, chat, jobs.conversations(8))
    recorded_tokens = sum(len(text.reply_ids) for text in (*reference.probes, *reference.passages))
    return SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def served(case, tmp_path_factory):
    folder = described(tmp_path_factory.mktemp("card"), case.model)
    nf4 = case.quantize == "nf4"
    with StandInCard(case.card_gigabytes).plugged_in() as card:
        batch = jobs.start_serving(folder, nf4)
        with card.counting() as reading:
            chats = jobs.add_chats(batch, [jobs.token_ids(200, seed) for seed in range(CHATS)])
        with card.counting() as decoding:
            batch.step()
        chats[0].top_logprobs = 5
        chats[1].top_logprobs = 0
        with card.counting() as with_logprobs:
            batch.step()
    footprint = Footprint(shape_of(folder), "bfloat16", nf4)
    estimated_bytes = footprint.on_cards(jobs.devices_of(card)[:1], engines()["builtin"], batch.capacity.tokens)
    return SimpleNamespace(**locals())


def test_a_training_step_fits_its_card_as_estimated(case, trained):
    assert trained.training.plan.quantize == case.quantize
    assert trained.step.peak <= trained.card.total_bytes
    assert trained.training.estimated_bytes == pytest.approx(trained.step.peak, rel=0.15)


def test_a_training_step_keeps_its_budget_and_never_waits_for_the_card(case, trained):
    micro_batches = len(trained.training.passes.split(trained.training.rows))
    assert trained.step.launches <= micro_batches * case.launches_in_a_micro_batch
    assert trained.step.traffic <= ROWS * ROW_TOKENS * case.megabytes_for_a_trained_token * 1e6
    assert trained.step.waits == 0


@pytest.mark.parametrize("name", ["dpo", "kto", "grpo"])
def test_no_other_objective_waits_for_the_card_within_a_step(tmp_path, name):
    objective = objectives()[name]
    with StandInCard(8).plugged_in() as card:
        training = jobs.start_training(card, described(tmp_path, "Qwen/Qwen3-0.6B"), jobs.rows_of(4, 32))
        run = Run(None, tmp_path, Events(tmp_path))
        setup = TrainingSetup(training.plan, run, None, None, SimpleNamespace(training_rows=tuple))
        loss = objective.loss(Batcher(training.passes, training.rows, objective.examples_per_row), setup)
        if objective.samples_replies:
            rollouts = [Rollout([7, reward], [0.0, 0.0], "", "", False, {}, reward) for reward in range(2)]
            loss.sampler.roll_out = lambda *_: [RolloutGroup(None, [5, 6], rollouts)]
        else:
            loss.before_training()
        with card.counting() as step:
            for micro_batch_loss in loss.step_losses(training.passes.model, [0, 1]):
                micro_batch_loss().backward()
    assert step.launches and not step.waits


def test_scoring_copies_two_logprobs_and_an_id_for_each_token_of_an_answer(trained):
    assert trained.scoring.to_host == trained.answer_tokens * (TOKEN_BYTES + 2 * LOGPROB_BYTES)
    assert trained.scoring.peak <= trained.training.estimated_bytes


def test_the_reference_leaves_the_vocabulary_on_the_card(trained):
    assert 0 < trained.recording.to_host <= 200 * trained.recorded_tokens
    assert trained.recording.peak <= trained.training.estimated_bytes


def test_a_decode_step_copies_only_its_tokens_and_the_logprobs_asked_for(case, served):
    assert (served.decoding.to_host, served.decoding.waits) == (CHATS * TOKEN_BYTES, 1)
    for_each_that_asks = LOGPROB_BYTES + 5 * (TOKEN_BYTES + LOGPROB_BYTES)
    assert served.with_logprobs.to_host == CHATS * TOKEN_BYTES + 2 * for_each_that_asks
    assert served.decoding.launches <= case.launches_in_a_decode_step


def test_a_server_fills_its_card_with_cache_as_estimated(served):
    assert served.batch.capacity.tokens >= CHATS * 1000
    assert served.reading.peak <= served.card.total_bytes
    assert served.estimated_bytes == pytest.approx(served.reading.peak, rel=0.15)


def test_long_chats_all_advance_in_each_step_and_the_longest_prompt_stays_within_the_card(tmp_path, monkeypatch):
    with StandInCard(24).plugged_in() as card:
        batch = jobs.start_serving(described(tmp_path, "Qwen/Qwen3-4B-Instruct-2507"))
        with card.counting() as counts:
            chats = jobs.add_chats(batch, [jobs.token_ids(2000, seed) for seed in range(CHATS)])
            before = [len(chat.reply) for chat in chats]
            batch.step()
            assert [len(chat.reply) - 1 for chat in chats] == before
            for chat in chats:
                chat.cancel()

            longest = jobs.token_ids(batch.capacity.tokens - 100, 0)
            run = ModelRunner.run

            def run_only_the_end(runner, chunks, cache):  # all of it would take the stand-in minutes
                return run(runner, chunks, cache) if chunks[0].end > len(longest) - 400 else ([], [])

            monkeypatch.setattr(ModelRunner, "run", run_only_the_end)
            jobs.add_chats(batch, [longest])
    assert batch.capacity.tokens > 100_000 and counts.peak <= card.total_bytes


@pytest.mark.parametrize(
    ("model", "gigabytes", "rows", "options"),
    [
        ("Qwen/Qwen3-0.6B", 24, jobs.rows_of(8, 512), {"method": "full"}),
        ("Qwen/Qwen3-0.6B", 8, jobs.rows_of(16, 2100, shared=2000), {}),
        ("Qwen/Qwen3.5-0.8B", 8, jobs.rows_of(2, 3000), {}),
    ],
    ids=["full tuning", "a long shared prompt", "long rows"],
)
@pytest.mark.slow
def test_other_trainings_are_estimated_too_and_multiply_their_head_in_16_bits(
    tmp_path, model, gigabytes, rows, options
):
    folder = described(tmp_path, model)
    with StandInCard(gigabytes).plugged_in() as card:
        training = jobs.start_training(card, folder, rows, **options)
        with card.counting() as step:
            training.step()
    most = 1.4 if training.plan.resolved.activation_checkpointing == "partial" else 1.15
    assert 0.85 * step.peak <= training.estimated_bytes <= most * step.peak
    shape = shape_of(folder)
    assert step.float32_matmuls < 64 * shape.vocabulary * shape.hidden


@pytest.mark.parametrize(
    ("tokens", "quantize", "layers", "is_offloaded"),
    [(1200, "none", range(1, 10), False), (80_000, "nf4", [36], True)],
)
def test_a_long_row_of_8b_fits_24_gb_and_short_rows_beside_it_recompute_nothing(
    tmp_path, monkeypatch, tokens, quantize, layers, is_offloaded
):
    monkeypatch.setattr(measurement, "machine_memory", lambda: SimpleNamespace(free=32 * 2**30))
    rows = [*jobs.rows_of(2, 300)[1:], *jobs.rows_of(1, tokens)]
    with StandInCard(24).plugged_in() as card:
        training = jobs.start_training(card, described(tmp_path, "Qwen/Qwen3-8B"), rows)
        with card.counting() as step:
            training.step()
    micro_batching = training.passes.micro_batching
    assert training.plan.quantize == quantize and micro_batching.recomputation_for(tokens).layers in layers
    assert not micro_batching.recomputation_for(micro_batching.max_tokens).layers
    assert step.peak <= training.estimated_bytes <= min(1.4 * step.peak, 0.95 * card.total_bytes)
    assert bool(step.to_host) == is_offloaded


@pytest.mark.parametrize(("model", "gigabytes"), [("Qwen/Qwen3-30B-A3B", 24), ("openai/gpt-oss-20b", 16)])
def test_a_mixture_trains_with_its_experts_in_4_bits(tmp_path, model, gigabytes):
    with StandInCard(gigabytes).plugged_in() as card:
        training = jobs.start_training(card, described(tmp_path, model), jobs.rows_of(2, 1024))
        with card.counting() as step:
            training.step()
    assert any("experts" in name for name, each in training.passes.model.named_parameters() if each.requires_grad)
    assert step.peak <= 0.95 * card.total_bytes and training.estimated_bytes == pytest.approx(step.peak, rel=0.15)


def test_a_row_whose_activations_the_host_could_not_hold_is_not_said_to_fit(tmp_path):
    spec = TrainSpec(model="m", data="rows", name="a")
    lengths = estimation.Lengths(longest=80_000, mean=80_000)
    shape = shape_of(described(tmp_path, "Qwen/Qwen3-8B"))
    card, host = jobs.devices_of(StandInCard(24))
    assert estimation.choose(spec, shape, lengths, [card, host]).fits
    assert not estimation.choose(spec, shape, lengths, [card, replace(host, total_bytes=16 * 2**30)]).fits


def test_a_tokens_memory_is_measured_under_autocast(tmp_path):
    with StandInCard(24).plugged_in() as card:
        training = jobs.start_training(card, described(tmp_path, "Qwen/Qwen3-8B"), jobs.rows_of(2, 64), quantize="nf4")
        with training.passes.mixed_precision("bfloat16"):
            fused_bytes = measurement.measure_token_bytes(training.passes)
            training.passes.fused = None
            token_bytes = measurement.measure_token_bytes(training.passes)
    assert token_bytes == pytest.approx(6.8e6, rel=0.02)
    free_bytes = card.total_bytes - 7.7e9  # the weights, the adapter's state and the runtime
    assert training.passes.micro_batching.max_tokens == pytest.approx(0.7 * free_bytes / fused_bytes, rel=0.02)


def test_the_stand_in_refuses_what_a_card_would():
    with StandInCard(8).plugged_in():
        on_card = torch.ones(2, 2, device="meta")
        with pytest.raises(AssertionError, match="mixes two devices"):
            on_card + torch.ones(2, 2)
        with pytest.raises((AssertionError, RuntimeError)):
            on_card @ on_card.bfloat16()


@pytest.mark.parametrize(
    ("model", "rows", "tokens", "peak_bytes"),
    [("Qwen/Qwen3-0.6B", 8, 1005, 15.0e9), ("Qwen/Qwen3-8B", 8, 1005, 61.9e9), ("Qwen/Qwen3.5-0.8B", 1, 4065, 15.4e9)],
)
def test_the_estimate_is_within_a_tenth_of_the_peaks_that_an_h200_had(
    tmp_path, monkeypatch, model, rows, tokens, peak_bytes
):
    monkeypatch.setattr(estimation, "find_spec", lambda name: True)  # it had flash-linear-attention
    spec = TrainSpec(model="m", data="rows", name="a", batch_size=rows)
    lengths = estimation.Lengths(longest=tokens, mean=tokens, trained_share=0.5 if rows > 1 else 1)
    found = estimation.choose(spec, shape_of(described(tmp_path, model)), lengths, jobs.devices_of(StandInCard(140)))
    assert found.needed_bytes == pytest.approx(peak_bytes, rel=0.1)
