"""Training through Debian's real Slurm, with two nodes on this host."""

import socket

import pytest

from tests.slurm import PARTITION, cluster, slurm
from tests.support import EN, copy_models, in_this_process, run, settle, tiny_training, wait_for, weights
from tests.training.test_processes import SAME, assert_same
from webui.core.problems import ProblemError

LONG = SAME | {"max_steps": 60}


@pytest.fixture(scope="module", autouse=True)
def running_cluster():
    with cluster():
        yield


@pytest.fixture(autouse=True)
def nodes_talk_on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))


def on_slurm(model, **settings):
    return tiny_training(model, "a", **{"devices": None, "slurm_partition": PARTITION, "slurm_gpus": 0} | settings)


def wait_for_checkpoint(manager, job):
    wait_for(lambda: any(job.folder.glob("checkpoints/*/trainer_state.json")) or not manager.get(job.id).active)
    assert manager.get(job.id).active, job.log_tail(4000)
    return job.result.slurm.id


@pytest.mark.slow
def test_a_job_on_two_nodes_that_is_requeued_half_way_gives_one_processs_adapter(manager, base):
    alone = in_this_process(manager, tiny_training(base, "alone", **LONG)), weights(manager.workspace.models / "alone")
    job = manager.submit(on_slurm(base, nodes=2, **LONG))
    slurm_id = wait_for_checkpoint(manager, job)
    assert job.result.slurm.reason == "node[1-2]"
    slurm("scontrol", "requeue", slurm_id)
    wait_for(lambda: job.state.phase == "slurm_queue")
    assert not (job.folder / "checkpoints" / f"checkpoint-{LONG['max_steps']}").exists()

    job = settle(manager, job)
    assert_same(job, alone)
    assert job.state.output == str(manager.workspace.models / "a") and not (job.folder / "cluster").exists()
    assert "Resuming from checkpoint-" in job.log.read_text()


def test_a_waiting_job_shows_its_place_and_stop_cancels_it(manager, base, tmp_path):
    blockers = [slurm("sbatch", "--parsable", "-N2", f"--output={tmp_path}/out", "--wrap=sleep 600") for _ in range(2)]
    try:
        job = manager.submit(on_slurm(base))
        wait_for(lambda: job.result.slurm and job.result.slurm.place == 2)
        assert "2" in job.result.progress(job.state, EN)
        assert manager.stop(job.id).status == "stopped"
        assert sorted(slurm("squeue", "--noheader", "--format=%i").split()) == sorted(blockers)
    finally:
        slurm("scancel", *blockers)


def test_slurms_refusal_is_passed_on_in_its_words(manager, base):
    job = run(manager, on_slurm(base, slurm_partition="a; touch b"))
    assert job.status == "failed" and "invalid partition" in job.state.problems[0].message(EN).lower()


def test_a_failure_on_a_node_keeps_its_cause_also_from_within_another_job(manager, trained, monkeypatch):
    monkeypatch.setenv("SLURM_CPU_BIND", "no such binding")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "4000")
    copy_models(trained, manager, "merged")
    job = run(manager, on_slurm("merged", max_length=16))
    assert (job.status, job.state.problems[0].code) == ("failed", "never_stops"), job.log_tail(4000)


@pytest.mark.slow
def test_a_job_at_its_time_limit_is_submitted_again_and_resumes(manager, base):
    job = manager.submit(on_slurm(base, slurm_time="30", **LONG | {"max_steps": 100_000}))
    first_id = wait_for_checkpoint(manager, job)
    slurm("scontrol", "update", f"JobId={first_id}", "TimeLimit=1")
    wait_for(lambda: "Resuming from checkpoint-" in job.log.read_text() or not manager.get(job.id).active)
    assert manager.get(job.id).active and job.result.slurm.id != first_id
    assert "TIMEOUT" in job.log.read_text()


@pytest.mark.parametrize("settings", [{"devices": "cpu"}, {"node_rank": 1, "nodes": 2}, {"slurm_flags": "'"}])
def test_what_slurm_decides_cannot_be_set(manager, base, settings):
    with pytest.raises(ProblemError) as refused:
        manager.submit(on_slurm(base, **settings))
    assert refused.value.problem.code == "invalid_option"
