"""Several processes under torch's launcher. Run as a module, this is one of them."""

import datetime
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import torch
import torch.distributed as dist

from webui.core.events import Events, Run
from webui.core.problems import Problem, ProblemError, error, problem
from webui.core.workspace import Workspace
from webui.models import load
from webui.system.children import ended_with
from webui.system.crashes import OomKills, explain, last_error
from webui.system.machine import cores
from webui.system.processes import exit_now, module_command
from webui.training.config import TrainSpec
from webui.training.distributed import process_group
from webui.training.inputs import load_inputs
from webui.training.learn import learn
from webui.training.plan import Plan, read_plan

# In the scratch folder that a worker shares with its ranks.
_REQUEST_FILE = "request.json"
_OUTPUT_FILE = "output.txt"

_FIRST_FAILURE_KEY = "tuneproof/failure"  # in the store that all ranks share
_JOIN_SECONDS = 3600  # another machine may still be downloading the model
_POLL_SECONDS = 0.1
_TAIL_BYTES = 8000
_LOOPBACK_INDEX = 1
_SIGNALLED_RANK = re.compile(r"rank *: (\d+).*\n *exitcode *: (-\d+)")  # in the launcher's last words


class KilledRank(NamedTuple):
    rank: int
    status: int  # minus the signal's number


def launch(request: TrainSpec, plan: Plan, run: Run) -> None:
    """Runs this machine's ranks. The first to fail ends them all, and its problem is raised."""
    run.events.phase("joining")
    with tempfile.TemporaryDirectory(prefix="tp") as scratch_name:
        scratch = Path(scratch_name)
        (scratch / _REQUEST_FILE).write_text(request.model_dump_json(), "utf-8")
        kills = OomKills()
        with (scratch / _OUTPUT_FILE).open("ab") as output, (scratch / _OUTPUT_FILE).open("rb") as unread_output:
            launcher = subprocess.Popen(
                _launcher_command(plan, run.folder, scratch),
                env=_launcher_environment(plan),
                stdout=output,
                stderr=output,
                process_group=0,
            )
            with ended_with(launcher):
                while launcher.poll() is None:
                    kills.look()
                    _pass_on(unread_output)
                    time.sleep(_POLL_SECONDS)
            _pass_on(unread_output)
        if launcher.returncode:
            raise _failure(scratch, kills)


def _pass_on(output: BinaryIO) -> None:
    """Copies what the ranks have printed since the last call to this process's output."""
    shutil.copyfileobj(output, sys.stdout.buffer)
    sys.stdout.flush()


def _launcher_command(plan: Plan, job_folder: Path, scratch: Path) -> list[str]:
    if plan.nodes == 1:  # they meet in a file, so that no port is opened
        rendezvous = [
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={scratch / 'meeting'}",
            "--rdzv-conf=store_type=file",
            "--local-addr=127.0.0.1",
        ]
    else:
        host, _, port = (plan.resolved.rendezvous or "").rpartition(":")
        rendezvous = [
            f"--nnodes={plan.nodes}",
            f"--node-rank={plan.resolved.node_rank}",
            f"--master-addr={host.strip('[]')}",
            f"--master-port={port}",
            f"--rdzv-conf=timeout={_JOIN_SECONDS}",
        ]
    rank_command = module_command("webui.training.distributed.ranks", str(job_folder), str(scratch))
    launcher_flags = [f"--nproc-per-node={plan.processes}", *rendezvous, "--no-python"]
    return module_command("torch.distributed.run", *launcher_flags, *rank_command)


def _launcher_environment(plan: Plan) -> dict[str, str]:
    defaults = {}
    if plan.nodes == 1:  # they talk over loopback only
        loopback = socket.if_indextoname(_LOOPBACK_INDEX)
        defaults = {
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        }
    threads = int(os.environ.get("OMP_NUM_THREADS") or cores())
    threads_per_rank = max(1, threads // plan.processes)
    return defaults | os.environ | {"OMP_NUM_THREADS": str(threads_per_rank)}


def killed_rank(output: str) -> KilledRank | None:
    """Returns a rank that a signal ended, from the launcher's output. Of two that end at once, it may blame either."""
    before, heading, root_cause = output.rpartition("Root Cause")
    if not heading:
        return None
    if blamed := _signalled_ranks(root_cause):
        return blamed[0]
    other_failures = before.rpartition("Failures:")[2]
    for killed in _signalled_ranks(other_failures):
        if killed.status != -signal.SIGTERM:  # which is how the launcher ends the rest
            return killed
    return None


def _signalled_ranks(text: str) -> list[KilledRank]:
    return [KilledRank(int(rank), int(status)) for rank, status in _SIGNALLED_RANK.findall(text)]


def _failure(scratch: Path, kills: OomKills) -> ProblemError:
    with (scratch / _OUTPUT_FILE).open("rb") as output:
        size = output.seek(0, os.SEEK_END)
        output.seek(max(0, size - _TAIL_BYTES))
        tail = output.read().decode("utf-8", "replace")
    # A rank that was killed could not say so, and the others then fail only for lack of it.
    if killed := killed_rank(tail):
        cause = kills.explain(killed.status, "killed.worker")
        return error("rank_failed.any", rank=killed.rank, cause=cause, detail=tail)
    if reports := sorted(scratch.glob("problem-*.json"), key=lambda report: report.stat().st_mtime_ns):
        return ProblemError(Problem.model_validate_json(reports[0].read_text("utf-8")))
    return error("rank_failed.launch", cause=last_error(tail) or "?", detail=tail)


def _join(rank: int, nodes: int, scratch: Path) -> dist.Store:
    """Waits for all ranks, and returns the store that they share."""
    world_size = int(os.environ["WORLD_SIZE"])
    timeout = datetime.timedelta(seconds=_JOIN_SECONDS)
    store: dist.Store
    if nodes == 1:
        store = dist.FileStore(str(scratch / "store"), world_size)
    else:
        store, _, _ = next(dist.rendezvous("env://", timeout=timeout))
    backend = "gloo"
    if load.device() == "cuda":
        backend = "nccl"
        torch.cuda.set_device(process_group.local_rank())
    dist.init_process_group(backend, store=store, rank=rank, world_size=world_size, timeout=timeout)
    return store


def _report_crash(crash: Exception, rank: int, store: dist.Store | None, scratch: Path) -> None:
    cause = explain(crash)
    print(f"Rank {rank}: {cause.detail}", file=sys.stderr, flush=True)
    if cause.code == "unexpected_error":  # any other has a fix that is the same on every rank
        cause = problem("rank_failed.any", rank=rank, cause=cause, detail=cause.detail)
    report = cause.model_dump_json()
    if store:  # the first failure is the cause of the rest, on any machine
        with suppress(RuntimeError):
            report = store.compare_set(_FIRST_FAILURE_KEY, "", report).decode()
    (scratch / f"problem-{rank}.json").write_text(report, "utf-8")


def _run_rank(job_folder: Path, scratch: Path) -> int:
    request = TrainSpec.model_validate_json((scratch / _REQUEST_FILE).read_text("utf-8"))
    rank = int(os.environ["RANK"])
    own_folder = scratch / str(rank)
    own_folder.mkdir()
    # The worker has reported on the inputs already, and one rank reports on the training for all.
    quiet_run = Run(Workspace(), job_folder, Events(own_folder, echo=False))
    store = None
    try:
        store = _join(rank, request.nodes, scratch)
        run = Run(quiet_run.workspace, job_folder, Events(job_folder)) if process_group.leads_machine() else quiet_run
        learn(load_inputs(request, quiet_run, own_folder), read_plan(job_folder), run)
        dist.barrier()
    except Exception as crash:
        _report_crash(crash, rank, store, scratch)
        return 1
    return 0


if __name__ == "__main__":
    exit_now(_run_rank(Path(sys.argv[1]), Path(sys.argv[2])))
