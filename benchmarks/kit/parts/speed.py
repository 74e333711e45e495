"""Is each fast path faster than the plain one on this card? Both sides of a ratio are measured in the same run."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.kit.bench import Bench, JobFailed, RowLengths
from benchmarks.kit.parts.tree import took_the_tree
from webui.cli.selftest.outcome import Outcome
from webui.cli.selftest.rows import filler
from webui.jobs.job import Job
from webui.kinds.deploy.spec import DeploySpec
from webui.serve.client import Client

_MIN_GAIN = 1.2  # a smaller one could be noise

_LENGTHS = RowLengths(system=768, question=96, answer=128)
_BATCH_SIZE = 16
_STEPS = 30
_REHEARSAL_STEPS = 2

_CHATS = 16
_CHATS_IN_TURN = 4
_REPLY_TOKENS = 64


def judge_gain(bench: Bench, text: str, gain: float) -> Outcome:
    return bench.measurement(gain >= _MIN_GAIN, f"{text}: {gain:.1f} times as fast.")


def _training(bench: Bench) -> Iterator[Outcome]:
    steps = _REHEARSAL_STEPS if bench.settings.is_rehearsal else _STEPS

    def train(title: str, padded_batches: bool) -> Job:
        training = bench.filler_training(
            bench.model, _LENGTHS, steps=steps, batch_size=_BATCH_SIZE, padded_batches=padded_batches
        )
        return bench.measure_training(title, training)

    tree = train("Prefix tree", padded_batches=False)
    yield took_the_tree(tree)
    padded = train("Padded batches", padded_batches=True)
    tree_seconds = tree.state.metrics["train_seconds"]
    padded_seconds = padded.state.metrics["train_seconds"]
    text = f"{steps} steps with a long system prompt, {tree_seconds:.1f} s as a tree and {padded_seconds:.1f} s padded"
    yield judge_gain(bench, text, padded_seconds / tree_seconds)


def _tokens_per_second(client: Client, chats: int, at_once: int, reply_tokens: int, chance: random.Random) -> float:
    """Every question is new, so that no round finds its prompts in the KV cache."""

    def chat(question: str) -> int:
        messages = [{"role": "user", "content": question}]
        completion = client.complete(messages=messages, max_tokens=reply_tokens, temperature=0)
        return completion["usage"]["completion_tokens"]

    questions = [filler(32, chance) for _ in range(chats)]
    began = time.monotonic()
    with ThreadPoolExecutor(at_once) as pool:
        tokens = sum(pool.map(chat, questions))
    return tokens / (time.monotonic() - began)


def _serving(bench: Bench) -> Outcome:
    spec = DeploySpec(model=str(bench.model_folder(bench.model)), engine="builtin", devices=bench.settings.device)
    deployment = bench.follow(bench.manager.submit(spec))
    if not deployment.serving:
        raise JobFailed("Deployment", deployment)
    reply_tokens = bench.length(_REPLY_TOKENS)
    chance = random.Random(0)
    with Client(socket=deployment.result.socket, model=deployment.result.model) as client:
        _tokens_per_second(client, _CHATS, _CHATS, 2, chance)  # a warm-up
        in_turn = _tokens_per_second(client, _CHATS_IN_TURN, 1, reply_tokens, chance)
        together = _tokens_per_second(client, _CHATS, _CHATS, reply_tokens, chance)
    text = f"Built-in engine, {together:.0f} tokens a second for {_CHATS} chats at once and {in_turn:.0f} for one"
    return judge_gain(bench, text, together / in_turn)


def run(bench: Bench) -> Iterator[Outcome]:
    yield from _training(bench)
    yield _serving(bench)
