"""A real Slurm cluster of two nodes on this host. Its daemons listen on loopback, and write to one folder."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.support import free_port, unavailable, wait_for
from webui.system.children import ended_with

NODES = ("node1", "node2")
PARTITION = "tests"
_CONFIG = """
ClusterName=tuneproof
SlurmctldHost={host}({address})
SlurmctldPort={controller_port}
SlurmUser={user}
SlurmdUser={user}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthType=auth/munge
AuthInfo=socket={root}/munge.socket,cred_expire=5
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/%n
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/%n.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/%n.log
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=2
{nodes}
PartitionName={partition} Nodes=ALL Default=YES State=UP
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def _daemon(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or unavailable(f"{name} is not installed; .ci/slurm installs it")


@contextmanager
def cluster():
    host = socket.gethostname().partition(".")[0]
    address = socket.gethostbyname(host)  # Slurm can bind only this address, or all of them
    if not ipaddress.ip_address(address).is_loopback or os.getuid():
        unavailable("the test cluster needs root, and a host name that leads to loopback")
    with ExitStack() as stack:
        root = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp"))
        )  # a socket's is short
        nodes = [f"NodeName={name} NodeHostname={host} NodeAddr={address} Port={free_port()} CPUs=1" for name in NODES]
        settings = {"controller_port": free_port(), "user": getpass.getuser(), "nodes": "\n".join(nodes)}
        config = root / "slurm.conf"
        config.write_text(_CONFIG.format(host=host, address=address, root=root, partition=PARTITION, **settings))
        (root / "munge.key").write_bytes(os.urandom(64))
        stack.enter_context(patch.dict(os.environ, SLURM_CONF=str(config)))

        def start(name, *arguments):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.enter_context(ended_with(subprocess.Popen([_daemon(name), *arguments], process_group=0, **quiet)))

        files = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files)
        wait_for((root / "munge.socket").exists, 60)
        start("slurmctld", "-D")
        for name in NODES:
            start("slurmd", "-D", "-N", name)
        wait_for(lambda: slurm("sinfo", "--noheader", "--format=%t %D") == f"idle {len(NODES)}", 120)
        try:
            yield
        finally:
            slurm("scancel", "--me")
            wait_for(lambda: not slurm("squeue", "--noheader"), 120)
