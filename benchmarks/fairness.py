"""One client's worst requests, beside another's short ones: `python -m benchmarks.fairness [--engine ENGINE]`.

The first client sends one sort of request again and again. The second asks for eight tokens, with a pause in between.
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx

from benchmarks.measuring import print_headings, print_row
from tests.support import managed, run
from webui.export.config import ExportSpec
from webui.jobs.manager import Manager
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.spec import DeploySpec
from webui.models.catalog import SMALLEST
from webui.serve.protocol.limits import MAX_CHOICES
from webui.serve.protocol.schemas import MAX_NODES

_SHORT_TOKENS = 8
_PAUSE_SECONDS = 0.5
_USUAL_REQUESTS = 9
_MAX_SLOWDOWN = 5

Request = dict[str, Any]


def _asking(text: str) -> Request:
    return {"messages": [{"role": "user", "content": text}]}


def _digits(count: int) -> str:
    """Returns a text of so many tokens, which shares no prefix with an earlier one."""
    return "".join(random.choices("0123456789", k=count))


def worst_requests(context: int) -> dict[str, Callable[[], Request]]:
    story = _asking("Write a very long story.")
    many = {"n": MAX_CHOICES, "max_tokens": 1000, "temperature": 1}
    options = [{"const": f"option {number}"} for number in range(MAX_NODES - 10)]
    wide_schema = {"type": "json_schema", "json_schema": {"name": "wide", "schema": {"anyOf": options}}}
    empty_message = {"role": "user", "content": ""}
    return {
        "128 choices of 1,000 tokens, with 20 logprobs": lambda: story | many | {"logprobs": True, "top_logprobs": 20},
        "A prompt that fills the context": lambda: _asking(_digits(context - 100)) | {"max_tokens": 8},
        "Half of the context, and 128 choices": lambda: _asking(_digits(context // 2)) | many,
        "The widest schema, and 128 choices": lambda: story | many | {"response_format": wide_schema},
        "4,096 messages": lambda: {"messages": [empty_message] * 4096},
        "15 MB of empty messages": lambda: {"messages": [empty_message] * 450_000},
    }


async def _short_request(client: httpx.AsyncClient) -> tuple[int, float]:
    body = _asking(f"{_digits(3)}: tell me a long story.") | {"model": "m", "max_tokens": _SHORT_TOKENS}
    began = time.monotonic()
    response = await client.post("chat/completions", json=body)
    return response.status_code, time.monotonic() - began


async def _short_requests(client: httpx.AsyncClient, count: int) -> tuple[int, list[float]]:
    """Returns how many failed, and the seconds that each took."""
    results = []
    for _ in range(count):
        await asyncio.sleep(_PAUSE_SECONDS)
        results.append(await _short_request(client))
    return sum(status != 200 for status, _ in results), [seconds for _, seconds in results]


async def _keep_sending(client: httpx.AsyncClient, bodies: list[bytes], statuses: Counter[int]) -> None:
    while True:
        for body in bodies:
            response = await client.post("chat/completions", content=body)
            statuses[response.status_code] += 1


async def _measure(endpoint: DeployResult, count: int, only: str) -> bool:
    assert endpoint.url and endpoint.context
    all_held = True
    async with httpx.AsyncClient(base_url=endpoint.url, trust_env=False, timeout=600) as client:
        _, usual_seconds = await _short_requests(client, _USUAL_REQUESTS)
        usual = statistics.median(usual_seconds)
        print(f"A short request usually takes {usual:.2f} s.\n")
        print_headings("The other client sends", "Its answers", "Short requests failed", "Median", "Slowest")
        for title, make in worst_requests(endpoint.context).items():
            if only not in title:
                continue
            bodies = [json.dumps(make() | {"model": "m"}).encode() for _ in range(3)]
            statuses = Counter[int]()
            other_client = asyncio.create_task(_keep_sending(client, bodies, statuses))
            failed, seconds = await _short_requests(client, count)
            other_client.cancel()
            slowdowns = [f"{figure / usual:.1f}x" for figure in (statistics.median(seconds), max(seconds))]
            print_row(title, dict(statuses) or "unfinished", f"{failed} of {count}", *slowdowns)
            all_held = all_held and not failed and max(seconds) <= _MAX_SLOWDOWN * usual
            await _short_requests(client, 2)  # what is left of the other client's work ends meanwhile
    return all_held


def _deploy(manager: Manager, model: str, engine: str) -> DeployResult:
    if engine == "llama.cpp":
        run(manager, ExportSpec(model=model, format="gguf", quant="f16", name="gguf"))
        model = "gguf"
    job = run(manager, DeploySpec(model=model, name="m", engine=engine))
    if not job.serving:
        raise SystemExit(job.log_tail())
    return DeployResult.of(job.state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALLEST)
    parser.add_argument("--engine", default="builtin")
    parser.add_argument("--requests", type=int, default=25, help="The short requests beside each sort of long one.")
    parser.add_argument("--only", default="", help="A part of a row's title.")
    arguments = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as home, managed(Path(home)) as manager:
        endpoint = _deploy(manager, arguments.model, arguments.engine)
        if not asyncio.run(_measure(endpoint, arguments.requests, arguments.only)):
            raise SystemExit(f"A short request failed, or took over {_MAX_SLOWDOWN} times as long as usual.")


if __name__ == "__main__":
    main()
