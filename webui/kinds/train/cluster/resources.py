"""What a training asks of each node: GPUs, cores and memory, wherever the user's own flags do not say."""

import re
import shlex

from webui.system import slurm
from webui.training.config import TrainSpec

_CORES_PER_GPU = 4
_CORES_WITHOUT_GPU = 8
_MEGABYTES_PER_PROCESS = 12_000
# Of the host's memory, for each parameter: the weights as they are read, or as a CPU trains them. A full fine-tune
# also keeps its starting weights there, and on a CPU its gradients and its optimizer.
_BYTES_BESIDE_GPU = {"adapter": 2, "full": 6}
_BYTES_WITHOUT_GPU = {"adapter": 6, "full": 22}

_ASKS_FOR_GPUS = re.compile(r"(^| )(--gpus|-G|--(gres|tres-per-task)[= ]\S*gpu)")
_ASKS_FOR_CORES = re.compile(r"(^| )(--cpus-per-|-c|--tres-per-task[= ]\S*cpu)")
_ASKS_FOR_MEMORY = re.compile(r"(^| )--mem([= ]|-per-)")
_OTHER_RESOURCES = re.compile(r"(?:^| )--gres[= ](\S+)")
_CLUSTERS = re.compile(r"(?:^| )(?:--clusters?[= ]|-M ?)(\S+)")


def named_clusters(request: TrainSpec) -> str | None:
    named = _CLUSTERS.findall(_users_flags(request))
    return named[-1] if named else None


def _users_flags(request: TrainSpec) -> str:
    return " ".join(shlex.split(request.slurm_flags or ""))


def resource_flags(request: TrainSpec, parameters: int) -> list[str]:
    """Slurm's own default is often one core and a few gigabytes. No more is asked for than any node has."""
    given = _users_flags(request)
    gpus = request.slurm_gpus
    flags = []
    if gpus and not _ASKS_FOR_GPUS.search(given):  # of two --gres, the last wins, so the user's is repeated
        flags.append("--gres=" + ",".join([*_OTHER_RESOURCES.findall(given)[-1:], f"gpu:{gpus}"]))

    node = slurm.smallest_node(str(request.slurm_partition), named_clusters(request))
    if node and not _ASKS_FOR_CORES.search(given):
        flags.append(f"--cpus-per-task={min(node.cores, _CORES_PER_GPU * gpus or _CORES_WITHOUT_GPU)}")
    if node and not _ASKS_FOR_MEMORY.search(given):
        parameter_bytes = _BYTES_BESIDE_GPU if gpus else _BYTES_WITHOUT_GPU
        weights = parameters * parameter_bytes["full" if request.method == "full" else "adapter"] // 2**20
        flags.append(f"--mem={min(node.megabytes, weights + max(1, gpus) * _MEGABYTES_PER_PROCESS)}M")
    return flags
