"""Several processes under torch's launcher. Run as a module, this is one of them."""

import datetime
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist

from webui.core.events import Events, Run, read_state
from webui.core.problems import Problem, ProblemError, error, problem
from webui.core.workspace import Workspace
from webui.kinds.train.learn import get_ready, learn
from webui.kinds.train.spec import TrainSpec
from webui.models import load
from webui.system.children import ended_with
from webui.system.crashes import OomKills, explain, last_error
from webui.system.machine import cores
from webui.system.processes import leave, module_command

_FAILURE = "tuneproof/failure"
_JOIN_SECONDS = 3600  # another machine may still be downloading the model


def _launcher(spec: TrainSpec, folder: Path) -> tuple[list[str], dict[str, str]]:
    """On one machine they meet in a file, and talk over loopback only."""
    if spec.nodes == 1:
        meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={folder / 'meeting'}", "--rdzv-conf=store_type=file"]
        private = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
        return [*meeting, "--local-addr=127.0.0.1"], private | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    host, _, port = (spec.rendezvous or "").rpartition(":")
    meeting = [f"--master-addr={host.strip('[]')}", f"--master-port={port}", f"--rdzv-conf=timeout={_JOIN_SECONDS}"]
    return [f"--nnodes={spec.nodes}", f"--node-rank={spec.node_rank}", *meeting], {}


def launch(spec: TrainSpec, run: Run) -> None:
    """The first rank to fail ends them all, and its problem is raised."""
    processes = spec.processes or 1
    run.events.phase("joining")
    with tempfile.TemporaryDirectory(prefix="tp") as name:
        flags, variables = _launcher(spec, folder := Path(name))
        rank = ["--no-python", *module_command("webui.kinds.train.ranks", str(run.folder), name)]
        command = module_command("torch.distributed.run", f"--nproc-per-node={processes}", *flags, *rank)
        threads = {"OMP_NUM_THREADS": str(max(1, int(os.environ.get("OMP_NUM_THREADS") or cores()) // processes))}
        kills = OomKills()
        with ended_with(subprocess.Popen(command, env=variables | os.environ | threads, process_group=0)) as launcher:
            while launcher.poll() is None:
                kills.look()
                time.sleep(0.1)
        if launcher.returncode:
            raise _why(folder, run, kills)


def killed_rank(log: str) -> tuple[int, int] | None:
    """A rank that a signal ended, and its status. Of two that end at once, the launcher may blame either."""
    others, found, root = log.rpartition("Root Cause")
    pattern = re.compile(r"rank *: (\d+).*\n *exitcode *: (-\d+)")
    unasked = [each for each in pattern.findall(others.rpartition("Failures:")[2]) if int(each[1]) != -signal.SIGTERM]
    return next(((int(rank), int(status)) for rank, status in pattern.findall(root) + unasked if found), None)


def _why(folder: Path, run: Run, kills: OomKills) -> ProblemError:
    with (run.folder / "log.txt").open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 8000))
        tail = log.read().decode("utf-8", "replace")
    # A rank that was killed could not say so, and the others then fail only for lack of it.
    if signalled := killed_rank(tail):
        return error(
            "rank_failed.any", rank=signalled[0], cause=kills.explain(signalled[1], "killed.worker"), detail=tail
        )
    if reports := sorted(folder.glob("problem-*.json"), key=lambda each: each.stat().st_mtime_ns):
        return ProblemError(Problem.model_validate_json(reports[0].read_text("utf-8")))
    return error("rank_failed.launch", cause=last_error(tail) or "?", detail=tail)


def _join(nodes: int, folder: Path) -> dist.Store:
    rank, size, wait = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), datetime.timedelta(seconds=_JOIN_SECONDS)
    store = (
        dist.FileStore(str(folder / "store"), size) if nodes == 1 else next(dist.rendezvous("env://", timeout=wait))[0]
    )
    if load.device() == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(
        "nccl" if load.device() == "cuda" else "gloo", store=store, rank=rank, world_size=size, timeout=wait
    )
    return store


def _be_a_rank(job: Path, folder: Path) -> int:
    asked, rank = TrainSpec.model_validate_json((job / "spec.json").read_text("utf-8")), int(os.environ["RANK"])
    (own := folder / str(rank)).mkdir()
    quiet, store = Run(Workspace(), job, Events(own, echo=False)), None
    try:
        store = _join(asked.nodes, folder)
        run = Run(quiet.workspace, job, Events(job)) if os.environ["LOCAL_RANK"] == "0" else quiet
        learn(get_ready(asked, quiet, own), TrainSpec.model_validate(read_state(job).resolved), run)
        dist.barrier()
    except Exception as crash:
        cause = explain(crash)
        print(f"Rank {rank}: {cause.detail}", file=sys.stderr, flush=True)
        is_own = cause.code == "unexpected_error"  # any other has a fix that is the same on every rank
        found = problem("rank_failed.any", rank=rank, cause=cause, detail=cause.detail) if is_own else cause
        told = found.model_dump_json()
        if store:  # the first failure is the cause of the rest, on any machine
            with suppress(RuntimeError):
                told = store.compare_set(_FAILURE, "", told).decode()
        (folder / f"problem-{rank}.json").write_text(told, "utf-8")
        return 1
    return 0


if __name__ == "__main__":
    leave(_be_a_rank(Path(sys.argv[1]), Path(sys.argv[2])))
