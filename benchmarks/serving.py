"""Sixteen chats at once, against one `generate` call after another: `python -m benchmarks.serving`."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

import httpx
import torch

from benchmarks.measuring import random_model, table
from tests.support import managed, run
from webui.data.dataset import SAMPLE, glance
from webui.data.options import DataOptions
from webui.jobs.job import Job
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.export.spec import ExportSpec
from webui.models import load
from webui.models.catalog import SMALLEST
from webui.models.locate import Source, find, find_settings
from webui.models.tokenizer import load_format
from webui.system import programs
from webui.system.devices import device_environment, list_devices

CHATS, TOKENS, ROUNDS = 16, 64, 3
SYSTEM = "You answer the customers of an online shop. Be polite and brief, and say which team will take the matter up."
QUESTIONS = [row.messages for row in glance(DataOptions(data=str(SAMPLE), system=SYSTEM)).rows]


def one_after_another(source: Source) -> float:
    model, chat = load.load_model(source, load.serving_precision(source)), load_format(source)
    prompts = [torch.tensor([chat.prompt_ids(each[:-1])], device=model.device) for each in QUESTIONS[:CHATS]]
    model.generate(prompts[0], max_new_tokens=2)
    began = time.monotonic()
    for ids in prompts:
        model.generate(
            ids, attention_mask=torch.ones_like(ids), min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False
        )
    return CHATS * TOKENS / (time.monotonic() - began)


async def at_once(job: Job, through_gateway: bool, first: int, stop_ids: list[int]) -> float:
    transport = httpx.AsyncHTTPTransport(uds=None if through_gateway else job.result.socket)
    async with httpx.AsyncClient(base_url=job.result.url, transport=transport, timeout=600) as client:

        async def chat(number: int) -> int:
            *turns, question, _ = QUESTIONS[number % len(QUESTIONS)]
            turns.append(question | {"content": f"Ticket {number}: {question['content']}"})  # never asked before
            body = {
                "model": job.name,
                "messages": turns,
                "max_tokens": TOKENS,
                "logit_bias": dict.fromkeys(stop_ids, -100),
            }
            reply = await client.post(
                "chat/completions", json=body | {"stream": True, "stream_options": {"include_usage": True}}
            )
            return int(reply.text.rpartition('"completion_tokens": ')[2].partition(",")[0])

        began = time.monotonic()
        return sum(await asyncio.gather(*map(chat, range(first, first + CHATS)))) / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default=SMALLEST, help="On a GPU, only its tokenizer is used, with random 3B weights."
    )
    model, device = parser.parse_args().model, list_devices()[0].id
    row = table("", "Tokens a second", "Times generate's", "Through the gateway", "Lost there")
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary, "home")) as manager:
        if device.startswith("cuda"):
            tokenizer = find_settings(model, manager.workspace, trust_remote_code=False).weights
            model = str(random_model(Path(temporary, "model"), tokenizer))
        source = find(model, manager.workspace, trust_remote_code=False)
        os.environ["TUNEPROOF_DEVICE"] = device_environment({device: 0})["TUNEPROOF_DEVICE"]
        row("One generate call after another", f"{(plain := one_after_another(source)):.0f}", "1.0", "", "")
        specs = {"Built-in engine": DeploySpec(model=model, name="m", engine="builtin")}
        if programs.find("llama-server"):
            run(manager, ExportSpec(model=model, format="gguf", quant="f16", name="g"))
            specs["llama-server, F16"] = DeploySpec(model="g", engine_flags=f"--parallel {CHATS}")
        for title, spec in specs.items():
            job, stop_ids = run(manager, spec), load_format(source).stop_ids
            assert job.serving, job.log_tail()
            if job.result.engine != "builtin":  # for comparison only
                rate = asyncio.run(at_once(job, False, 0, stop_ids))
                row(title, f"{rate:.0f}", f"{rate / plain:.1f}", "", "")
                continue
            rates = [
                asyncio.run(at_once(job, bool(turn % 2), turn * CHATS, stop_ids)) for turn in range(2 * ROUNDS + 1)
            ]
            direct, gated = statistics.median(rates[2::2]), statistics.median(rates[1::2])
            row(title, f"{direct:.0f}", f"{direct / plain:.1f}", f"{gated:.0f}", f"{1 - gated / direct:.1%}")
            manager.stop(job.id)


if __name__ == "__main__":
    main()
