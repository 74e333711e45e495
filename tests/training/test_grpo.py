"""Learning from a reward, and the ways in which that fails."""

import json
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from tests.kinds.generate.stand_in import said, teacher_at_url
from tests.support import (
    EN,
    edit_json,
    fix_of,
    in_this_process,
    managed,
    pipeline,
    run,
    settle,
    tiny_training,
    tuneproof,
    wait_for,
    weights,
)
from tests.training.test_scores import TEAMS, tickets, write
from webui.core.problems import ProblemError
from webui.core.workspace import read_json
from webui.data.conversation import Conversation
from webui.data.scorers.registry import scorers
from webui.data.tokenize.chat_format import Example
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching
from webui.forward.passes import Passes
from webui.generation import sampler
from webui.training.batching import Batcher
from webui.training.grpo import signal
from webui.training.grpo.loss import GrpoLoss
from webui.training.grpo.rollouts import Rollout, RolloutGroup
from webui.training.objective import TrainingSetup
from webui.training.result import TrainResult

COSINE = {"schedule": "cosine", "warmup_fraction": 0.05}


@pytest.fixture(scope="module")
def guesser(tmp_path_factory, base):
    """A model that answers every ticket with a team, at random."""
    folder = tmp_path_factory.mktemp("guesser")
    rows = [(question, team) for question, _ in tickets(40) for team in TEAMS.values()]
    with managed(folder / "workspace") as manager:
        data = write(folder / "guesses.json", rows)
        in_this_process(
            manager, tiny_training(base, "guesser", data=data, method="full", eval_fraction=0, score="none", **COSINE)
        )
    return manager.workspace.models / "guesser"


@pytest.fixture
def by_reward(guesser, tmp_path):
    def spec(*rewards, **options):
        defaults = {"data": write(tmp_path / "tickets.json", tickets(300)), "learning_rate": 3e-3, "max_steps": 2}
        return tiny_training(
            guesser,
            "m",
            objective="grpo",
            reward=list(rewards),
            **defaults | COSINE | {"max_reply_tokens": 16} | options,
        )

    return spec


def reward_file(folder, code):
    (folder / "rewards.py").write_text(code)
    return str(folder / "rewards.py")


def failure_of(manager, spec):
    with pytest.raises(ProblemError) as raised:
        in_this_process(manager, spec)
    return raised.value.problem


@pytest.mark.parametrize("shares", [True, False], ids=["tree", "padded"])
def test_the_loss_and_its_gradients_are_trls(guesser, tmp_path, shares):
    """TRL samples and rewards. Its samples and rewards then go through both losses."""
    ours, theirs = (AutoModelForCausalLM.from_pretrained(guesser, dtype=torch.float32) for _ in range(2))
    for model in (ours, theirs):  # so that the replies differ in length
        model.model.norm.weight.data *= 0.6
    rows = [{"prompt": [{"role": "user", "content": question}]} for question, _ in tickets(3)]
    rewards = [1, 0, 0.5, None, 2, 2, 2, 2, -1, 3, 0, 0]
    config = GRPOConfig(
        tmp_path, per_device_train_batch_size=12, num_generations=4, max_completion_length=8, use_cpu=True, bf16=False
    )
    trainer = GRPOTrainer(
        theirs,
        lambda **_: rewards,
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=AutoTokenizer.from_pretrained(guesser),
    )
    trainer.current_gradient_accumulation_steps = 1
    theirs.train()
    sampled = trainer._generate_and_score_completions([row for row in rows for _ in range(4)])
    their_loss = trainer.compute_loss(theirs, sampled)
    their_loss.backward()

    def unpadded(part):
        return [
            ids[mask.bool()].tolist() for ids, mask in zip(sampled[f"{part}_ids"], sampled[f"{part}_mask"], strict=True)
        ]

    prompts = unpadded("prompt")
    rollouts = [
        Rollout(ids, [0.0] * len(ids), "", "", False, {}, reward)
        for ids, reward in zip(unpadded("completion"), rewards, strict=True)
    ]
    groups = [RolloutGroup(None, prompts[start], rollouts[start : start + 4]) for start in (0, 4, 8)]
    passes = Passes(ours)
    passes.micro_batching = MicroBatching(max_tokens=50)
    if shares:
        assert proving.use_tree_if_exact(passes, [Example(prompt, prompt) for prompt in prompts], 100) is None
    setup = TrainingSetup(SimpleNamespace(resolved=None), None, None, None, SimpleNamespace(training_rows=tuple))
    loss = GrpoLoss(Batcher(passes, []), setup)
    loss.sampler.roll_out = lambda *_: groups
    micro_batch_losses = loss.step_losses(ours, range(3))
    our_loss = sum(micro_batch_loss() for micro_batch_loss in micro_batch_losses)
    our_loss.backward()

    assert abs(their_loss) > 1e-3 and len(micro_batch_losses) > 1
    torch.testing.assert_close(our_loss, their_loss)
    for our_weight, their_weight in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(our_weight.grad, their_weight.grad, atol=1e-5, rtol=1e-3)


def test_the_held_out_score_rises_and_the_result_merges_and_serves(manager, by_reward):
    jobs = pipeline(manager, by_reward("exact_match", "0.1*length:2", max_steps=60, deploy=True, eval_fraction=0.2))
    assert [job.state.verdict for job in jobs] == ["pass"] * 3, jobs[0].log_tail()
    state = jobs[0].state
    metrics = state.metrics
    assert metrics["score"] > metrics["base_score"] + 0.3 and not metrics["within_noise"]
    assert metrics["reward_last"] > metrics["reward_first"] + 0.2
    assert metrics["sampler_gap"] < 1e-4 and metrics["eval_loss"] is None
    assert list(jobs[0].result.reward_curves(state, EN))[-2:] == ["exact_match", "length"]
    assert [len(group.replies) for group in jobs[0].result.trial] == [8] * 4


def test_a_stopped_run_resumes_to_the_same_adapter(manager, by_reward):
    spec = by_reward("exact_match", max_steps=40, save_steps=2, batch_size=2)
    whole = run(manager, spec.changed(name="whole"))
    job = manager.submit(spec)
    wait_for(lambda: len(job.state.curves.get("reward", ())) > 4)
    assert manager.stop(job.id).status == "stopped"
    for file in job.folder.glob("checkpoints/*/trainer_state.json"):  # an earlier release stored scores as losses too
        history = json.loads(file.read_text())["log_history"]
        edit_json(file, log_history=[each | {"eval_loss": -1} if "eval_score" in each else each for each in history])
    job = settle(manager, manager.resume(job.id))
    assert "Resuming from" in job.log.read_text()
    torch.testing.assert_close(weights(job.state.output), weights(whole.state.output), rtol=0, atol=0)
    assert (job.state.curves, job.result.trial) == (whole.state.curves, whole.result.trial)
    assert not any("eval_loss" in file.read_text() for file in job.folder.glob("checkpoints/*/trainer_state.json"))


def test_a_constant_reward_is_stopped_before_the_first_step(manager, by_reward):
    job = run(manager, by_reward("regex:.*"))
    [problem] = job.state.problems
    assert (job.status, problem.key, problem.params["step"], job.state.curves) == ("failed", "no_signal.flat", 0, {})
    assert {reply.reward for group in job.result.trial for reply in group.replies} == {1}
    assert manager.submit(fix_of(problem)).spec.objective == "sft"


def test_replies_that_are_all_cut_off_are_stopped_with_a_longer_limit_on_offer(manager, by_reward):
    problem = failure_of(manager, by_reward("exact_match", max_reply_tokens=1))
    assert (problem.key, fix_of(problem).max_reply_tokens) == ("no_signal.cut", 4)


@pytest.mark.parametrize(("later_reward", "is_kept"), [(0, False), (100, True)])
def test_a_run_whose_groups_lose_their_spread_fails_unless_it_has_improved(
    manager, by_reward, tmp_path, later_reward, is_kept
):
    code = f"""
def fading(completions, trainer_state, **kwargs):
    return [{later_reward} if trainer_state.global_step > 1 else index for index, _ in enumerate(completions)]
"""
    spec = by_reward(reward_file(tmp_path, code), max_steps=50, batch_size=16, group_size=2, learning_rate=1e-4)
    if is_kept:
        state = in_this_process(manager, spec)
        assert (state.metrics["steps"], state.problems[0].key) == (6, "no_signal.settled")
    else:
        problem = failure_of(manager, spec)
        assert (problem.key, problem.params["step"]) == ("no_signal.flat", 6)


def test_functions_written_for_trl_get_the_rows_other_columns_and_rows_need_no_answers(manager, by_reward, tmp_path):
    code = """
from json import dumps

def right_team(prompts, completions, team, level, **kwargs):
    assert prompts[0][0]["role"] == "user" and level[0] == {"n": 1}
    print("a function may print")
    return [float(completion[0]["content"] == wanted) for completion, wanted in zip(completions, team)]

async def short(completions, completion_ids):
    return [None if len(ids) > 4 else 1 for ids in completion_ids]

def helper(text):
    raise NotImplementedError
"""
    rows = [
        {"prompt": [{"role": "user", "content": text}], "team": team, "level": {"n": 1}} for text, team in tickets(60)
    ]
    (tmp_path / "prompts.json").write_text(json.dumps(rows))
    file = reward_file(tmp_path, code)
    job = run(manager, by_reward(file, f"-2*{file}:right_team", data=str(tmp_path / "prompts.json")))
    assert job.status == "succeeded" and "unused_data" not in [problem.code for problem in job.state.problems]
    replies = [reply for group in job.result.trial for reply in group.replies]
    assert {tuple(reply.grades) for reply in replies} == {("right_team", "short", "right_team (3)")}
    assert all(reply.reward == (reply.grades["short"] or 0) - reply.grades["right_team"] for reply in replies)
    assert job.result.headline(job.state, EN).startswith("Reward: ")
    previewed = tuneproof(manager, "data", job.spec.data, "--objective", "grpo", "--model", job.spec.model, "--json")
    assert json.loads(previewed.stdout)["metrics"]["rows"] == 60
    with pytest.raises(ProblemError, match="has none"):
        manager.submit(job.spec.changed(name="other", reward=["exact_match"]))


@pytest.mark.parametrize(
    ("body", "key", "text"),
    [
        ("return [1 / 0]", "raised", "ZeroDivisionError"),
        ("return [1]", "raised", "1 rewards for 8"),
        ("return ['good'] * 8", "raised", "good"),
        ("__import__('os')._exit(3)", "raised", "exit status 3"),
        ("__import__('time').sleep(600)", "hangs", "over 2 seconds"),
    ],
)
def test_a_reward_that_fails_is_reported_with_its_row(manager, by_reward, tmp_path, body, key, text):
    code = f"""
def picky(completions, question, **kwargs):
    if question[0] == "Ticket 1: my card":
        {body}
    return list(range(len(completions)))
"""
    data = write(tmp_path / "few.json", tickets(4))
    problem = failure_of(manager, by_reward(reward_file(tmp_path, code), data=data, eval_fraction=0, reward_timeout=2))
    assert problem.key == f"reward_failed.{key}"
    assert all(part in problem.message(EN) for part in ("picky", "few.json", "Ticket 1: my card", text))


def test_a_files_rewards_are_its_own_imported_and_made_ones_and_a_dead_one_is_named(manager, by_reward, tmp_path):
    (tmp_path / "library.py").write_text("""
def imported(completions, **kwargs):
    return list(range(len(completions)))

def wrapped(completions, **kwargs):
    return [0] * len(completions)

def factory():
    return lambda completions, **kwargs: imported(completions)
""")
    code = """
import asyncio
from functools import partial
from library import factory, imported, wrapped

made = factory()
loops = set()

def texts(completions):
    return [completion[0]["content"] for completion in completions]

def scaled(completions, factor, **kwargs):
    return [factor * number for number in range(len(completions))]

doubled = partial(scaled, factor=2)

def dead(completions, **kwargs):
    return [0 * len(text) for text in texts(wrapped(completions) and completions)]

async def on_one_loop(completions, **kwargs):
    loops.add(asyncio.get_running_loop())
    assert len(loops) == 1
    return list(range(len(completions)))
"""
    state = in_this_process(manager, by_reward(reward_file(tmp_path, code)))
    [group, *_] = TrainResult.of(state).trial
    assert list(group.replies[0].grades) == ["imported", "made", "doubled", "dead", "on_one_loop"]
    assert [problem.params["name"] for problem in state.problems if problem.key == "no_signal.dead"] == ["dead"]


REWARD_OR_HELPER = "def f(completions, **kwargs): ...\ndef g(completions, **kwargs): return f(completions)"


@pytest.mark.parametrize(
    ("code", "key"), [("def f(:", "load"), ("def f(text): return 1", "no_function"), (REWARD_OR_HELPER, "unclear")]
)
def test_a_reward_file_that_has_no_use_is_named(manager, by_reward, tmp_path, code, key):
    problem = failure_of(manager, by_reward(reward_file(tmp_path, code)))
    assert (problem.key, problem.params["file"]) == (f"reward_failed.{key}", "rewards.py")


def test_a_judge_gives_rewards(manager, by_reward):
    def mark(case, _):
        return said("Score: 10" if json.loads(case)["reply"] == "billing" else "Score: 1")

    with teacher_at_url(mark) as (url, _):
        state = in_this_process(manager, by_reward("judge", judge_url=url, max_steps=1, eval_fraction=0))
    replies = [reply for group in TrainResult.of(state).trial for reply in group.replies]
    assert {(reply.text == "billing", reply.reward) for reply in replies} == {(True, 1), (False, 0)}


def test_a_reward_that_rises_without_the_held_out_score_is_pointed_out(manager, by_reward, tmp_path):
    data = write(tmp_path / "others.json", [row for row in tickets(200) if row[1] != "billing"])
    state = in_this_process(manager, by_reward("regex:^billing$", data=data, max_steps=20, batch_size=4))
    assert "no_signal.gamed" in [problem.key for problem in state.problems]
    assert read_json(next(manager.workspace.jobs.glob("*/findings.json")))["advice"]["key"] == "gamed"
    assert not signal.may_be_gamed([0.1, 0.2, 0.1] * 2 + [0.8, 0.9, 0.8] * 2, [0.2, 0.6])


def test_a_sampler_that_is_not_the_trained_model_is_pointed_out(manager, by_reward, monkeypatch):
    for module in ("batch", "fallback"):
        monkeypatch.setattr(
            f"webui.generation.{module}.advance", lambda asked, logits, size: sampler.advance(asked, logits / 0.8, size)
        )
    state = in_this_process(manager, by_reward("exact_match"))
    assert [problem.params["step"] for problem in state.problems if problem.key == "no_signal.sampler"] == [1]


@pytest.mark.parametrize(
    ("rewards", "options", "key"),
    [
        ([], {}, "invalid_option.missing"),
        (["accuracy"], {}, "invalid_option.reward"),
        (["regex:("], {}, "invalid_option.regex"),
        (["gone.py"], {}, "missing_file.reward"),
        (["judge"], {}, "invalid_option.missing"),
        (["exact_match"], {"processes": 2}, "invalid_option.together"),
        (["exact_match"], {"lora_dropout": 0.1}, "invalid_option.together"),
    ],
)
def test_options_that_cannot_work_are_refused(manager, by_reward, rewards, options, key):
    with pytest.raises(ProblemError) as raised:
        manager.submit(by_reward(*rewards, **options))
    assert raised.value.problem.key == key


@pytest.mark.parametrize(
    ("reply", "answer", "score"),
    [
        ("So it is $\\boxed{0.5}$.", "\\frac{1}{2}", 1),
        ("The answer is 18", "She has 9 * 2 = 18 eggs, and 3 hens.\n#### 18", 1),
        ("$\\boxed{(x+1)^2}$", "$x^2+2x+1$", 1),
        ("$\\boxed{2}$", "2\\sqrt{2}", 0),
        ("I don't know.", "4", 0),
    ],
)
def test_mathematical_answers_are_compared_by_value(reply, answer, score):
    row = Conversation([{"role": "user", "content": "?"}, {"role": "assistant", "content": answer}])
    assert scorers()["math"].score(reply, row) == score
