"""From a file to a served model's first reply, against the peers' own commands, which check nothing.

python -m benchmarks.journey DATA --peer ms-swift=PYTHON --peer LLaMA-Factory=PYTHON --peer "TRL, packed=PYTHON" ...

The rows, the settings and the peers' names are those of `benchmarks.training`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import httpx

from benchmarks.measuring import print_row, start_table
from benchmarks.training import PEERS_SCRIPT, Messages, Request, make_model, train_with_peer, training_spec, workloads
from tests.support import free_port, managed, pipeline
from webui.models.catalog import SMALLEST
from webui.system.children import ended_with

POLL_SECONDS = 0.1
# TRL has no command that merges. This is the way that PEFT's manual gives.
PEFT_MERGE = """
import sys
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer
AutoPeftModelForCausalLM.from_pretrained(sys.argv[1]).merge_and_unload().save_pretrained(sys.argv[2])
AutoTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""


@dataclass(frozen=True)
class Commands:
    merge: list[object]
    serve: list[object]
    served_name: str


def commands_of(tool: str, python: str, base: str, adapter: Path, merged: Path, port: int) -> Commands:
    programs = Path(python).parent
    if tool.startswith("ms-swift"):
        swift = programs / "swift"
        model = ["--model_type", "llama", "--template", "chatml", "--use_hf", "true", "--torch_dtype", "float32"]
        listening = ["--host", "127.0.0.1", "--port", port, "--served_model_name", "m"]
        merge = [swift, "export", "--adapters", adapter, "--merge_lora", "true", "--output_dir", merged]
        return Commands(merge, [swift, "deploy", "--model", merged, *model, *listening], "m")
    if tool.startswith("LLaMA-Factory"):
        factory = [python, "-P", PEERS_SCRIPT, "llamafactory-cli"]
        paths = ["--model_name_or_path", base, "--adapter_name_or_path", adapter, "--export_dir", merged]
        serve = [*factory, "api", "--model_name_or_path", merged, "--template", "chatml"]
        return Commands([*factory, "export", *paths, "--template", "chatml"], serve, "m")
    serve = [programs / "transformers", "serve", merged, "--host", "127.0.0.1", "--port", port]
    return Commands([python, "-c", PEFT_MERGE, adapter, merged], serve, str(merged))


def first_reply(port: int, name: str, question: Messages) -> str:
    body = {"model": name, "messages": question, "max_tokens": 16, "stream": False}
    reply = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body, timeout=120, trust_env=False)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def with_tuneproof(request: Request, question: Messages) -> list[float]:
    """Returns the times at which it began, had trained, had merged and had replied. Each step includes its check."""
    with managed(Path(request.output)) as manager:
        began = time.time()
        training, merging, deployment = pipeline(manager, training_spec(request).changed(deploy=True))
        assert deployment.serving and deployment.state.verdict != "fail", deployment.log_tail()
        assert first_reply(deployment.spec.port, deployment.name, question)
        return [began, training.ended_at, merging.ended_at, time.time()]


def with_peer(tool: str, python: str, request: Request, question: Messages) -> list[float]:
    port = free_port()
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "API_HOST": "127.0.0.1", "API_PORT": str(port)}
    output = {"env": environment, "stdout": sys.stderr}
    times = [time.time()]
    adapter = train_with_peer(tool, python, request).adapter
    times.append(time.time())
    commands = commands_of(tool, python, request.model, adapter, Path(f"{request.output}-merged"), port)
    subprocess.run(list(map(str, commands.merge)), check=True, **output)
    times.append(time.time())
    with ended_with(subprocess.Popen(list(map(str, commands.serve)), process_group=0, **output)) as server:
        while server.poll() is None:
            with suppress(httpx.ConnectError):
                assert first_reply(port, commands.served_name, question)
                return [*times, time.time()]
            time.sleep(POLL_SECONDS)
    raise RuntimeError(f"The server of {tool} ended.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", action="append", default=[], metavar="TOOL=PYTHON")
    parser.add_argument("--only", default="", help="A part of a workload's name.")
    parser.add_argument("--times", type=int, default=1, help="Multiplies the rows.")
    arguments = parser.parse_args()
    start_table("Workload", "Tool", "Train", "Merge", "Serve and reply", "In all", "Times Tuneproof's")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = make_model(folder, on_gpu=False, name=SMALLEST)
        for workload in workloads(arguments.data, arguments.times):
            if arguments.only not in workload.name:
                continue
            own_folder = Path(tempfile.mkdtemp(dir=folder))
            data = own_folder / "rows.jsonl"
            data.write_text("".join(json.dumps({"messages": row}) + "\n" for row in workload.training_rows))
            request = Request(model=str(model), data=str(data), output=str(own_folder / "out"), on_gpu=False)
            question = workload.held_out_rows[0][:-1]
            own_times = with_tuneproof(request, question)
            print_times(workload.title, "Tuneproof", own_times, own_times)
            for number, peer in enumerate(arguments.peer):
                tool, python = peer.split("=", 1)
                times = with_peer(tool, python, replace(request, output=f"{request.output}-{number}"), question)
                print_times(workload.title, tool, times, own_times)


def print_times(title: str, tool: str, times: list[float], own_times: list[float]) -> None:
    total = times[-1] - times[0]
    steps = [f"{end - start:.0f} s" for start, end in pairwise(times)]
    print_row(title, tool, *steps, f"{total:.0f} s", f"{total / (own_times[-1] - own_times[0]):.1f}")


if __name__ == "__main__":
    main()
