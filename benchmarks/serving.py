"""Sixteen chats at once, against one `generate` call after another: `python -m benchmarks.serving`."""

import argparse
import asyncio
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import torch

from benchmarks.measuring import print_row, random_model, start_table
from tests.rows import SAMPLE
from tests.support import managed, run
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.export.config import ExportSpec
from webui.jobs.job import Job
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.spec import DeploySpec
from webui.models import load
from webui.models.catalog import SMALLEST
from webui.models.locate import Source, find, find_settings
from webui.models.prompting.tokenizer import load_format
from webui.system import programs
from webui.system.devices import device_environment, list_devices

CHATS = 16
REPLY_TOKENS = 64
ROUNDS = 3
SYSTEM = "You answer the customers of an online shop. Be polite and brief, and say which team will take the matter up."
# Each is the system prompt and a question. The sample's answer is left off.
PROMPTS = [row.messages[:-1] for row in read_beginning(DataOptions(data=str(SAMPLE), system=SYSTEM)).rows]


def generate_rate(source: Source) -> float:
    """Returns the tokens a second of transformers' `generate`, called for one prompt after another."""
    model = load.load_model(source, load.serving_precision(source))
    chat = load_format(source)
    prompts = [torch.tensor([chat.prompt_ids(messages)], device=model.device) for messages in PROMPTS[:CHATS]]
    model.generate(prompts[0], max_new_tokens=2)  # a warm-up
    began = time.monotonic()
    for ids in prompts:
        model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            min_new_tokens=REPLY_TOKENS,
            max_new_tokens=REPLY_TOKENS,
            do_sample=False,
        )
    return CHATS * REPLY_TOKENS / (time.monotonic() - began)


def chat_request(model: str, ticket: int, stop_ids: list[int]) -> dict[str, Any]:
    """Returns a request whose question is new for each ticket number, so that no cache holds it."""
    *earlier_turns, question = PROMPTS[ticket % len(PROMPTS)]
    numbered_question = question | {"content": f"Ticket {ticket}: {question['content']}"}
    return {
        "model": model,
        "messages": [*earlier_turns, numbered_question],
        "max_tokens": REPLY_TOKENS,
        "logit_bias": dict.fromkeys(stop_ids, -100),  # so that no reply ends early
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def completion_tokens(stream: str) -> int:
    """Returns the count in the usage that ends a streamed reply."""
    _, _, after_key = stream.rpartition('"completion_tokens": ')
    count, _, _ = after_key.partition(",")
    return int(count)


async def concurrent_rate(job: Job, stop_ids: list[int], *, through_gateway: bool, first_ticket: int) -> float:
    """Sends all the chats at once, to the gateway or to the engine's own socket, and returns the tokens a second."""
    served = DeployResult.of(job.state)
    assert served.url
    transport = httpx.AsyncHTTPTransport(uds=None if through_gateway else served.socket)
    async with httpx.AsyncClient(base_url=served.url, transport=transport, timeout=600) as client:

        async def chat(ticket: int) -> int:
            reply = await client.post("chat/completions", json=chat_request(job.name, ticket, stop_ids))
            return completion_tokens(reply.text)

        began = time.monotonic()
        token_counts = await asyncio.gather(*map(chat, range(first_ticket, first_ticket + CHATS)))
        return sum(token_counts) / (time.monotonic() - began)


def print_builtin_engine(title: str, job: Job, stop_ids: list[int], baseline: float) -> None:
    """Prints the median rates with and without the gateway, which are measured in turns."""
    first_tickets = itertools.count(step=CHATS)

    def measure(through_gateway: bool) -> float:
        first_ticket = next(first_tickets)
        return asyncio.run(concurrent_rate(job, stop_ids, through_gateway=through_gateway, first_ticket=first_ticket))

    measure(through_gateway=False)  # a warm-up
    gateway_rates = []
    direct_rates = []
    for _ in range(ROUNDS):
        gateway_rates.append(measure(through_gateway=True))
        direct_rates.append(measure(through_gateway=False))
    direct = statistics.median(direct_rates)
    gateway = statistics.median(gateway_rates)
    print_row(title, f"{direct:.0f}", f"{direct / baseline:.1f}", f"{gateway:.0f}", f"{1 - gateway / direct:.1%}")


def print_other_engine(title: str, job: Job, stop_ids: list[int], baseline: float) -> None:
    """Prints the rate of a single round, as this engine is there only for comparison."""
    rate = asyncio.run(concurrent_rate(job, stop_ids, through_gateway=False, first_ticket=0))
    print_row(title, f"{rate:.0f}", f"{rate / baseline:.1f}", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default=SMALLEST, help="On a GPU, only its tokenizer is used, with random 3B weights."
    )
    model = parser.parse_args().model
    device = list_devices()[0].id
    start_table("", "Tokens a second", "Times generate's", "Through the gateway", "Lost there")
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary, "home")) as manager:
        if device.startswith("cuda"):
            tokenizer = find_settings(model, manager.workspace, trust_remote_code=False).weights
            model = str(random_model(Path(temporary, "model"), tokenizer))
        source = find(model, manager.workspace, trust_remote_code=False)
        # `generate` runs in this process, which must use the device that a worker would be given.
        os.environ["TUNEPROOF_DEVICE"] = device_environment({device: 0})["TUNEPROOF_DEVICE"]
        baseline = generate_rate(source)
        print_row("One generate call after another", f"{baseline:.0f}", "1.0", "", "")

        specs = {"Built-in engine": DeploySpec(model=model, name="m", engine="builtin")}
        if programs.find("llama-server"):
            run(manager, ExportSpec(model=model, format="gguf", quant="f16", name="g"))
            specs["llama-server, F16"] = DeploySpec(model="g", engine_flags=f"--parallel {CHATS}")
        stop_ids = load_format(source).stop_ids
        for title, spec in specs.items():
            job = run(manager, spec)
            assert job.serving, job.log_tail()
            if job.result.engine == "builtin":
                print_builtin_engine(title, job, stop_ids, baseline)
                manager.stop(job.id)
            else:
                print_other_engine(title, job, stop_ids, baseline)


if __name__ == "__main__":
    main()
