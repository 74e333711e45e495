"""The limits and the file system that a cluster or a container gives a process."""

import errno
import fcntl
import os

import pytest

from tests.support import codes, mock_server, run
from webui.data import corrections
from webui.kinds.verify.spec import VerifySpec
from webui.models.remote.download import RemoteFile, download
from webui.system import machine
from webui.system.keys import Keys

SLURM_JOB = "system.slice/slurmstepd.scope/job_7"


def version_2(group, limit, used=0, cached=0, file="memory.max"):
    return {f"{group}/{file}": limit, f"{group}/memory.current": used, f"{group}/memory.stat": f"anon 1\nfile {cached}"}


def version_1(group, limit, used):
    return {
        f"memory/{group}/memory.limit_in_bytes": limit,
        f"memory/{group}/memory.usage_in_bytes": used,
        f"memory/{group}/memory.stat": "total_cache 0",
    }


def limits(tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    memory = machine.machine_memory(tmp_path, tmp_path / "membership")
    return memory.total, memory.free, machine.core_limit(tmp_path, tmp_path / "membership")


@pytest.mark.parametrize(
    ("membership", "files", "total_free_cores"),
    [
        pytest.param(
            "0::/", version_2(".", 1000, 700, 200) | {"cpu.max": "150000 100000"}, (1000, 500, 2), id="container"
        ),
        pytest.param(
            "4:memory:/docker/abc\n1:cpu,cpuacct:/docker/abc",
            version_1(".", 900, 100) | {"cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 100000},
            (900, 800, 1),
            id="container on cgroup v1, which sees its own group as the root",
        ),
        pytest.param(
            f"0::/{SLURM_JOB}/step_0/user/task_0",
            version_2(SLURM_JOB, 1000, 300) | version_2(f"{SLURM_JOB}/step_0/user/task_0", "max"),
            (1000, 700, None),
            id="Slurm limits the job, above the task",
        ),
        pytest.param(
            "4:memory:/slurm/uid_1/job_7/step_0\n0::/",
            version_1(".", 2**63, 5000) | version_1("slurm/uid_1/job_7", 900, 100),
            (900, 800, None),
            id="Slurm on cgroup v1",
        ),
        pytest.param(
            "0::/user.slice/tune.service",
            version_2("user.slice", 2000, 1900)
            | version_2("user.slice/tune.service", 800, 100, file="memory.high")
            | {"user.slice/cpu.max": "300000 100000", "user.slice/tune.service/cpu.max": "800000 100000"},
            (800, 100, 3),
            id="a systemd unit in a slice that others fill",
        ),
    ],
)
def test_the_tightest_limit_of_the_processs_cgroups_holds(tmp_path, membership, files, total_free_cores):
    assert limits(tmp_path, membership, files) == total_free_cores


def test_another_groups_limit_does_not_hold(tmp_path):
    files = version_2("other", 1000) | version_2("own", "max") | {"own/cpu.max": "max 100000"}
    total, _, cores = limits(tmp_path, "0::/own", files)
    assert total > 10**8 and cores is None


def test_every_lock_is_one_that_nfs_grants(manager, tmp_path, monkeypatch):
    """NFS makes a byte-range lock of a flock, so the file must be open for the kind of access that is locked."""
    local_flock = fcntl.flock

    def nfs_flock(file, operation):
        mode = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
        if (operation & fcntl.LOCK_SH and mode == os.O_WRONLY) or (operation & fcntl.LOCK_EX and mode == os.O_RDONLY):
            raise OSError(errno.EBADF, "Bad file descriptor")
        local_flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", nfs_flock)
    with mock_server(lambda *_: (200, {}, b"{}")) as url:
        assert codes(run(manager, VerifySpec(target=url))) == ["api_error"]
        download([RemoteFile("file", url, 2, None)], tmp_path, {}, None)
    assert (tmp_path / "file").read_bytes() == b"{}"
    assert Keys(manager.workspace).add("one")
    assert corrections.add(manager.workspace, "fixes", [{"role": "user", "content": "Hi"}], "Hello", "")[1] == 1
