"""What Slurm's commands are told. Programs that print what Slurm would stand in for a cluster with GPUs."""

import os
import sys

import pytest

from tests.support import tiny_training
from webui.core.workspace import write_json
from webui.kinds.train.cluster import staging
from webui.kinds.train.cluster.resources import resource_flags
from webui.system import slurm

PRINTED = {
    "sinfo": "CLUSTER: far\n64 512000\n12 96000",
    "sbatch": "7;far",
    "squeue": "CLUSTER: far\nRUNNING|gpu|node1",
    "scancel": "",
}


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Returns the arguments of a program's last call."""
    for name, printed in PRINTED.items():
        program = tmp_path / name
        code = f"import sys; open(sys.argv[0] + '.call', 'w').write(' '.join(sys.argv[1:])); print({printed!r})"
        program.write_text(f"#!{sys.executable}\n{code}\n")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return lambda name: (tmp_path / f"{name}.call").read_text().split()


def request(flags=None, gpus=2):
    return tiny_training("m", "a", devices=None, slurm_partition="gpu", slurm_gpus=gpus, slurm_flags=flags)


@pytest.mark.parametrize(
    ("flags", "gpus", "asked"),
    [
        (None, 2, "--gres=gpu:2 --cpus-per-task=8 --mem=26048M"),
        (None, 8, "--gres=gpu:8 --cpus-per-task=12 --mem=96000M"),
        (None, 0, "--cpus-per-task=8 --mem=18144M"),
        ("--gres=gpu:a100:2 -c 3 --mem 9G", 2, ""),
        ("--gpus-per-node=h100:2 --cpus-per-gpu=2 --mem-per-gpu=9G", 2, ""),
        (
            "--gres scratch:1 --constraint=big-c --mem-bind=local",
            1,
            "--gres=scratch:1,gpu:1 --cpus-per-task=4 --mem=14048M",
        ),
    ],
)
def test_the_users_flags_win_and_no_more_is_asked_than_a_node_has(calls, flags, gpus, asked):
    assert resource_flags(request(flags, gpus), parameters=2**30) == asked.split()


@pytest.mark.parametrize("flags", ["--clusters=far", "-M far", "-Mfar"])
def test_a_job_on_another_cluster_is_followed_and_cancelled_there(calls, tmp_path, flags):
    job = slurm.look_at(slurm.submit([], ["true"], tmp_path, dict(os.environ)))
    assert (job.state, job.reason) == ("RUNNING", "node1") and "--clusters=far" in calls("squeue")
    (tmp_path / staging.CLUSTER_FOLDER).mkdir()
    write_json(tmp_path / "spec.json", request(flags).model_dump(mode="json"))
    staging.clean_up(tmp_path)
    assert "--clusters=far" in calls("scancel")
