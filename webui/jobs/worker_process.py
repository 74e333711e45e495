"""A job's worker process, as its supervisor starts it."""

import os
import subprocess
import tempfile

from webui.core.log import JOB_VARIABLE
from webui.jobs.job import Job
from webui.system.devices import device_environment
from webui.system.hosting import host_name
from webui.system.processes import module_command

# A socket's path may have about 100 bytes, and the worker makes its sockets below its temporary folder.
_MAX_TEMPORARY_PATH = 55
WORKER_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "NO",  # also for the programs that a worker starts
    # bitsandbytes ignores that on Macs and on CPUs with bfloat16, and fetches these unless they have a local path.
    "LOCAL_KERNELS": ":".join(
        f"kernels-community/{name}={os.devnull}" for name in ("quantization-bitsandbytes", "bitsandbytes-mps")
    ),
    # Or glibc hands each large tensor back to the kernel, and the next one faults its pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}
_DEFAULT_ENVIRONMENT = {  # the user's own values win
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages
    # In 16 bits a CPU compiles a kernel for each shape, and would keep 1,024 of them, at nearly a megabyte each.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "64",  # the same in torch's own layer above oneDNN, for each thread
    # Or torch.compile would keep both in the job's temporary folder, and each job would compile again.
    "TORCHINDUCTOR_CACHE_DIR": os.path.expanduser("~/.cache/torchinductor"),  # noqa: PTH111 (it never raises)
    "TRITON_CACHE_DIR": os.path.expanduser("~/.triton/cache"),  # noqa: PTH111
}


def new_scratch_folder() -> str:
    parent = tempfile.gettempdir()
    if len(parent) >= _MAX_TEMPORARY_PATH:
        parent = "/tmp"
    return tempfile.mkdtemp(prefix="tuneproof-", dir=parent)


def token_environment() -> dict[str, str]:
    """A library that asks the hub itself, as a benchmark's does, would send a mirror the token of `hf auth login`."""
    has_mirror = host_name(os.environ.get("HF_ENDPOINT", "")) not in ("", "huggingface.co")
    return {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"} if has_mirror and not os.environ.get("HF_TOKEN") else {}


def start_worker(job: Job) -> subprocess.Popen[bytes]:
    own_variables = {JOB_VARIABLE: str(job.folder), "TMPDIR": str(job.scratch)} | token_environment()
    return subprocess.Popen(
        module_command("webui.worker", str(job.folder)),
        env=_DEFAULT_ENVIRONMENT | os.environ | WORKER_ENVIRONMENT | device_environment(job.held) | own_variables,
        start_new_session=True,
    )
