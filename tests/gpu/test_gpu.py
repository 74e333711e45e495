"""The paths that only an NVIDIA GPU takes. They need no network."""

import json
import subprocess
import sys

import httpx
import pytest

from tests import pictures, tiny
from tests.support import codes, pipeline, run, settle, tiny_training, wait_for
from webui.kinds.deploy.spec import DeploySpec

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cards")]


def ask(job, **options):
    body = {"model": job.result.model, "messages": [{"role": "user", "content": "Where is my parcel?"}]} | options
    return httpx.post(f"{job.result.url}/chat/completions", json=body, timeout=120, trust_env=False).json()["choices"][
        0
    ]


@pytest.mark.parametrize(
    ("family", "precision"),
    [("llama", None), ("llama", "float16"), ("qwen3_5", None), ("gemma4", None), ("mixtral", None)],
)
def test_a_model_trains_merges_and_serves_on_the_card(manager, tmp_path, family, precision):
    spec = tiny_training(
        tiny.make_model(tmp_path / family, family), "a", devices=None, precision=precision, deploy=True
    )
    jobs = pipeline(manager, spec)
    assert [job.state.verdict for job in jobs] == ["pass"] * 3, [job.log_tail(1500) for job in jobs]
    assert jobs[0].state.resolved["precision"] in ("bfloat16", "float16") and "cuda" in next(iter(jobs[-1].held))
    assert ask(jobs[-1])["message"]["content"].startswith("Team: ")
    assert not any("slow_path" in codes(job) for job in jobs)


@pytest.mark.parametrize(
    "options", [{"quantize": "nf4"}, {"method": "full", "learning_rate": 2e-3}, {"method": "dora"}], ids=str
)
def test_each_way_of_tuning_reaches_a_deployment(manager, base, options):
    jobs = pipeline(manager, tiny_training(base, "a", devices=None, deploy=True, **options))
    assert {job.state.verdict for job in jobs} == {"pass"}, [job.log_tail(1500) for job in jobs]


def test_a_mixture_in_4_bits_reaches_a_deployment(manager, tmp_path):
    spec = tiny_training(tiny.make_model(tmp_path / "m", "mixtral"), "a", devices=None, quantize="nf4", deploy=True)
    jobs = pipeline(manager, spec)
    assert {job.state.verdict for job in jobs} == {"pass"}, [job.log_tail(1500) for job in jobs]


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_grpo_samples_from_the_model_that_it_trains(manager, tmp_path, family):
    started = run(manager, tiny_training(tiny.make_model(tmp_path / family, family), "a", devices=None))
    job = run(manager, tiny_training("a", "b", devices=None, objective="grpo", reward=["chrf"], max_steps=3))
    assert (started.status, job.status) == ("succeeded", "succeeded"), job.log_tail(1500)
    assert "no_signal" not in codes(job) and job.state.metrics["sampler_gap"] < 0.2


def test_a_teacher_is_distilled(manager, base):
    run(manager, tiny_training(base, "a", devices=None))
    job = run(manager, tiny_training(base, "b", devices=None, objective="distill", teacher="a"))
    (_, first_loss), *_, (_, last_loss) = job.state.curves["held_out"]
    assert job.state.verdict == "pass" and last_loss < first_loss / 5, job.log_tail(1500)


def test_a_vision_model_reaches_a_deployment(manager, tmp_path):
    data, folder = pictures.make_data(tmp_path / "data"), tiny.make_vision_model(tmp_path / "m")
    jobs = pipeline(manager, tiny_training(folder, "a", data=str(data), devices=None, deploy=True))
    assert {job.state.verdict for job in jobs} == {"pass"}, [job.log_tail(1500) for job in jobs]


@pytest.mark.parametrize(
    "options", [{}, {"sharding": "fsdp"}, {"sharding": "fsdp", "method": "full"}, {"sharding": "layers"}], ids=str
)
def test_two_cards_learn_what_one_does(manager, base, cards, options):
    if len(cards) < 2:
        pytest.skip("one GPU")
    same = {"precision": "float32", "max_steps": 9, "learning_rate": 1e-3, "method": options.get("method", "lora")}
    one = run(manager, tiny_training(base, "one", devices=cards[0].id, **same))
    two = run(manager, tiny_training(base, "two", devices=f"{cards[0].id},{cards[1].id}", **same | options))
    assert two.went_well, two.log_tail()
    assert two.state.metrics["eval_loss"] == pytest.approx(one.state.metrics["eval_loss"], abs=1e-3)


def test_a_deployment_blocks_training_until_it_makes_room(manager, base, cards):
    card = cards[0]
    served = run(manager, DeploySpec(model=str(base), devices=card.id, engine="builtin"))
    job = manager.submit(tiny_training(base, "a", devices=card.id))
    assert wait_for(lambda: manager.get(job.id).blockers) == [served.id]
    manager.make_room(job.id)
    assert settle(manager, job).went_well and settle(manager, served).serving


def in_a_process(*arguments):
    """This one has hidden the cards from torch."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.gpu.kernels", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    print(done.stdout)
    return json.loads(done.stdout.splitlines()[-1])


GRAPHS = {"graph", "compiled graph"}


@pytest.mark.parametrize(
    ("family", "precision", "paths"),
    [
        ("qwen3", "bfloat16", {"fused", *GRAPHS}),
        ("mistral", "float16", {"fused", *GRAPHS}),
        ("gemma3_text", "bfloat16", GRAPHS),
        ("granite", "bfloat16", {"fused", *GRAPHS}),
        ("llama", "float32", {"fused"}),
    ],
    ids=["qwen3", "mistral", "gemma3", "granite", "llama"],
)
def test_each_fast_path_is_as_near_to_exact_on_the_card_as_the_padded_batch_is(tmp_path, family, precision, paths):
    folder = tiny.make_model(tmp_path, family, head_dim=64, **({"sliding_window": 50} if family == "mistral" else {}))
    errors = in_a_process(folder, precision, "cuda")
    assert errors.keys() == {"padded", "tree", "long rows", "compiled", *paths}
    assert max(errors.values()) < 2 * errors["padded"] + 1e-5, errors
