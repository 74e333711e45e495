"""One node's part in a training that Slurm runs."""

import os
import sys
from pathlib import Path

from webui.core.events import Events, Run
from webui.core.problems import error
from webui.core.workspace import Workspace, write_text
from webui.kinds.train.cluster.handover import PROBLEM_FILES
from webui.kinds.train.cluster.staging import REQUEST_FILE, node_folder
from webui.kinds.train.worker import train_here
from webui.system.crashes import explain
from webui.system.devices import held_cards
from webui.system.processes import exit_now
from webui.training.config import TrainSpec


def main(job_folder: Path, port: int) -> int:
    rank = int(os.environ["SLURM_NODEID"])
    workspace = Workspace()
    problem_file = workspace.root / PROBLEM_FILES.replace("*", str(rank))
    problem_file.unlink(missing_ok=True)
    request = TrainSpec.model_validate_json((workspace.root / REQUEST_FILE).read_text("utf-8"))
    if request.nodes > 1:
        request = request.changed(node_rank=rank, rendezvous=f"{os.environ['SLURM_LAUNCH_NODE_IPADDR']}:{port}")
    if rank and (workspace.models / request.name).exists():  # only the first node's check is left to do
        return 0

    folder = node_folder(job_folder, rank)
    events = Events(folder, echo=rank == 0)
    try:
        events.phase("starting")
        if request.slurm_gpus and not held_cards():
            raise error("slurm_failed.no_gpu", node=os.environ["SLURMD_NODENAME"])
        train_here(request, Run(workspace, folder, events))
    except Exception as crash:
        cause = explain(crash)
        print(cause.detail, file=sys.stderr, flush=True)
        write_text(problem_file, cause.model_dump_json())
        return 1
    return 0


if __name__ == "__main__":
    exit_now(main(Path(sys.argv[1]), int(sys.argv[2])))
