"""Several processes and machines learn what one process does."""

import os
import re
import socket
import subprocess
import sys

import psutil
import pytest
import torch

from tests import support
from tests.rows import SAMPLE
from tests.support import (
    EN,
    asked,
    codes,
    free_port,
    in_this_process,
    listening_addresses,
    run,
    settle,
    tiny_training,
    wait_for,
    weights,
)
from webui.training.distributed.ranks import killed_rank

# 58 rows in batches of 19 leave one for the last step, so that a process has none.
SAME = {"max_steps": 9, "batch_size": 19, "learning_rate": 1e-3, "save_steps": 2, "pass_tokens": 150}


@pytest.fixture(scope="module")
def alone(tmp_path_factory, base):
    with support.managed(tmp_path_factory.mktemp("alone")) as manager:
        states = {
            name: in_this_process(manager, tiny_training(base, name, method=name, **SAME)) for name in ("lora", "full")
        }
    return {name: (state, weights(manager.workspace.models / name)) for name, state in states.items()}


def assert_same(job, wanted):
    state, tensors = wanted
    assert job.status == "succeeded" and job.state.verdict != "fail", job.log_tail(4000)
    assert job.state.report.tuning_kept == pytest.approx(1, abs=1e-3)
    for curve in ("train", "held_out"):
        torch.testing.assert_close(job.state.curves[curve], state.curves[curve], atol=1e-4, rtol=0)
    torch.testing.assert_close(weights(job.state.output), tensors, atol=2e-4, rtol=0)


def ranks(job):
    found = asked(psutil.Process(job.pid).children(recursive=True), lambda process: process.environ().get("RANK"))
    return {int(rank): process for process, rank in found.items() if rank}


def test_two_processes_under_ddp_listen_on_loopback_only(manager, base, alone):
    job = manager.submit(tiny_training(base, "a", processes=2, **SAME))
    wait_for(lambda: job.state.curves or not manager.get(job.id).active)
    job = manager.get(job.id)
    running = ranks(job)
    assert (sorted(running), set(listening_addresses(job.pid))) == ([0, 1], {"127.0.0.1"})
    assert_same(settle(manager, job), alone["lora"])


@pytest.mark.parametrize(("root", "other", "killed"), [(-9, -15, (0, -9)), (1, -9, (1, -9)), (1, -15, None)])
def test_a_killed_rank_is_the_cause_unless_the_launcher_ended_it(root, other, killed):
    entry = "  rank      : {0} (local_rank: {0})\n  exitcode  : {1} (pid: 7)\n".format
    assert killed_rank(f"Failures:\n{entry(1, other)}Root Cause (first observed failure):\n{entry(0, root)}") == killed


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lora", "full"])
def test_a_sharded_run_names_the_rank_that_died_and_resumes_to_a_whole_result(manager, base, alone, method):
    job = manager.submit(tiny_training(base, "a", method=method, processes=2, sharding="fsdp", **SAME))
    first_checkpoint = job.folder / "checkpoints/checkpoint-2/trainer_state.json"
    wait_for(lambda: first_checkpoint.exists() or not manager.get(job.id).active)
    assert manager.get(job.id).active, job.log_tail(4000)
    ranks(manager.get(job.id))[1].kill()
    job = settle(manager, job)
    assert job.status == "failed", job.log_tail(4000)
    assert re.match("Rank 1 failed.*SIGKILL", job.state.problems[0].message(EN)), job.log_tail(4000)
    assert_same(settle(manager, manager.resume(job.id)), alone[method])
    log = job.log.read_text()
    counts = re.search(r"Rank 1 of 2 holds (\S+) of (\S+)", log).groups()
    held, total = (int(count.replace(",", "")) for count in counts)
    assert held < 0.8 * total
    assert "Resuming from checkpoint-" in log


@pytest.fixture
def two_machines(manager, tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    with support.managed(tmp_path / "other") as other:

        def start(base, **second):
            spec = tiny_training(base, "a", nodes=2, rendezvous=f"127.0.0.1:{free_port()}", **SAME)
            assert ["--node-rank 1" in command for command in spec.node_commands()] == [False, True]
            follower = other.submit(spec.changed(node_rank=1, **second))
            return run(manager, spec), settle(other, follower)

        yield start


@pytest.mark.slow
def test_two_launchers_as_two_machines(two_machines, base, alone):
    first, second = two_machines(base)
    assert_same(first, alone["lora"])
    assert (second.status, second.state.output, codes(second)) == ("succeeded", None, ["not_checked"])


def test_machines_with_other_data_do_not_train(two_machines, base, tmp_path):
    other = tmp_path / "rows.csv"
    other.write_text(SAMPLE.read_text().replace("parcel", "package"))
    for job in two_machines(base, data=str(other)):
        assert job.state.problems[0].message(EN) == 'Rank 1 has another "data" than rank 0.', job.log_tail(4000)


_COUNTING_GATHERS = """
import sys, torch, torch.distributed as dist
from functools import partial
from pathlib import Path
from webui.data.tokenize.chat_format import Example
from webui.forward import proving
from webui.forward.passes import Passes
from webui.generation.engine import GenerationEngine
from webui.generation.request import Request
from webui.training.distributed import process_group
from webui.models import load
from webui.models.locate import Source

dist.init_process_group("gloo", store=dist.FileStore(sys.argv[2], 2), rank=int(sys.argv[3]), world_size=2)
model = load.load_model(Source(base="m", weights=Path(sys.argv[1])), "float32")
process_group.shard(model, is_full=True)
passes = Passes(model)
assert proving.use_tree_if_exact(passes, [Example([5, 6, 7, 8], [5, 6, 7, 8])], 50) is None
with torch.profiler.profile() as profile:
    GenerationEngine(passes, 480, residence=partial(process_group.gathered, model)).complete([Request([5, 6], 30, ())])
assert all(map(process_group.is_sharded, model.get_decoder().layers.parameters()))
print(sum("allgather_base" in event.name for event in profile.events()))
"""


def test_a_sharded_model_is_gathered_once_for_a_whole_reply(base, tmp_path):
    command = [sys.executable, "-c", _COUNTING_GATHERS, base, tmp_path / "store"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    both = [subprocess.Popen([*command, rank], env=environment, stdout=subprocess.PIPE, text=True) for rank in "01"]
    assert [process.communicate(timeout=300)[0].split()[-1] for process in both] == ["2", "2"]  # one for each block
