"""Does the built-in engine batch all kinds of chat on this card, within the memory that it was given?"""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from benchmarks.kit.bench import ENGLISH, Bench, JobFailed
from webui.cli.selftest.outcome import PartOutcome, job_evidence
from webui.cli.selftest.rows import filler
from webui.cli.selftest.shapes import RandomModel
from webui.jobs.job import Job
from webui.kinds.deploy.spec import DeploySpec
from webui.models.backend import backend_of
from webui.serve.client import Client
from webui.system.devices import list_devices

_CHATS = 32
_MIN_GAIN = 4  # of so many chats at once, over one at a time
_MIN_GAIN_OVER_GENERATE = 3
_REPLY_TOKENS = 128


@dataclass(frozen=True)
class Traffic:
    title: str
    prompt_tokens: int
    options: dict[str, Any] = field(default_factory=dict)


_TRAFFIC = [
    Traffic("short prompts, greedy", 32, {"temperature": 0}),
    Traffic("short prompts, top-p and logprobs", 32, {"temperature": 0.7, "top_p": 0.9, "logprobs": True}),
    Traffic("prompts of 2,000 tokens, top-k", 2000, {"temperature": 0.7, "top_k": 20}),
]


def judge_gain(bench: Bench, text: str, gain: float) -> PartOutcome:
    return bench.measurement(gain >= _MIN_GAIN, f"{text}: {gain:.1f} times as fast.")


def judge_memory(bench: Bench, name: str, used_bytes: int, reserved_bytes: int) -> PartOutcome:
    text = f"{name} holds {used_bytes / 1e9:.1f} GB after all that, of {reserved_bytes / 1e9:.1f} GB reserved."
    return bench.measurement(used_bytes <= reserved_bytes, text)


def _tokens_per_second(bench: Bench, client: Client, traffic: Traffic, chats: int, chance: random.Random) -> float:
    """Every question is new, so that no round finds its prompts in the KV cache."""

    def chat(question: str) -> int:
        messages = [{"role": "user", "content": question}]
        completion = client.complete(messages=messages, max_tokens=bench.length(_REPLY_TOKENS), **traffic.options)
        return completion["usage"]["completion_tokens"]

    questions = [filler(bench.length(traffic.prompt_tokens), chance) for _ in range(chats)]
    began = time.monotonic()
    with ThreadPoolExecutor(chats) as pool:
        tokens = sum(pool.map(chat, questions))
    return tokens / (time.monotonic() - began)


def _tokens_per_second_of_generate(bench: Bench, model: RandomModel, traffic: Traffic) -> float:
    """Of one batch in this process, with no server and no text."""
    device = bench.settings.device
    folder = bench.model_folder(model)
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype="auto", device_map=device, use_kernels=False)
    ids = torch.randint(100, (_CHATS, bench.length(traffic.prompt_tokens)), device=device)
    reply_tokens = bench.length(_REPLY_TOKENS)
    backend_of(device).prepare()
    for new_tokens in (2, reply_tokens):  # the first loads the kernels
        began = time.monotonic()
        plain.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=new_tokens, eos_token_id=None).tolist()
    return _CHATS * reply_tokens / (time.monotonic() - began)


def _used_bytes(bench: Bench) -> int:
    return next(device.used_bytes for device in list_devices() if device.id == bench.settings.device)


def _deployed(bench: Bench, model: RandomModel) -> Job:
    spec = DeploySpec(model=str(bench.model_folder(model)), engine="builtin", devices=bench.settings.device)
    deployment = bench.follow(bench.manager.submit(spec))
    if not deployment.serving:
        raise JobFailed("Deployment", deployment)
    return deployment


def _serving(bench: Bench, model: RandomModel) -> Iterator[PartOutcome]:
    used_before = _used_bytes(bench)
    deployment = _deployed(bench, model)
    chance = random.Random(0)
    with Client(socket=deployment.result.socket, model=deployment.result.model) as client:
        facts = client.describe()
        text = f"{model.name} has a context of {facts.context:,} tokens, and must batch its requests."
        yield PartOutcome.judged(facts.not_batching is None, text, job_evidence(deployment, ENGLISH))
        for chats in (_CHATS, 1):  # the first steps of each size capture their graphs
            _tokens_per_second(bench, client, _TRAFFIC[0], chats, chance)
        rates = []
        for traffic in _TRAFFIC:
            together = _tokens_per_second(bench, client, traffic, _CHATS, chance)
            rates.append(together)
            alone = _tokens_per_second(bench, client, traffic, 1, chance)
            text = f"{model.name}, {traffic.title}, {together:.0f} tokens a second for {_CHATS} and {alone:.0f} for one"
            yield judge_gain(bench, text, together / alone)
    yield judge_memory(bench, model.name, _used_bytes(bench) - used_before, sum(deployment.held.values()))
    bench.manager.stop(deployment.id)
    plain = _tokens_per_second_of_generate(bench, model, _TRAFFIC[0])
    gain = rates[0] / plain
    text = f"{model.name}, {_TRAFFIC[0].title}: transformers' generate gives {plain:.0f} tokens a second for {_CHATS}"
    yield bench.measurement(gain >= _MIN_GAIN_OVER_GENERATE, f"{text}. The engine has {gain:.1f} times that.")


def run(bench: Bench) -> Iterator[PartOutcome]:
    for model in bench.models(*dict.fromkeys([bench.settings.shape, "hybrid"])):
        yield from _serving(bench, model)
