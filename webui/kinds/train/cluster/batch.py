"""The batch step, which Slurm runs on the job's first node. It starts one task on each node."""

import os
import socket
import sys

from webui.system import programs
from webui.system.processes import module_command


def main(job_folder: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        _, free_port = probe.getsockname()
    srun = [programs.require("srun"), "--kill-on-bad-exit", "--wait=0"]  # the first node goes on alone, to check
    if cores := os.environ.get("SLURM_CPUS_PER_TASK"):  # some releases of srun do not inherit it
        srun.append(f"--cpus-per-task={cores}")
    os.execv(srun[0], [*srun, *module_command("webui.kinds.train.cluster.node", job_folder, str(free_port))])


if __name__ == "__main__":
    main(sys.argv[1])
