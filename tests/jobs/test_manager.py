import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.faults import base_weights_put_back
from tests.support import EN, codes, copy_models, is_gone, run, settle, tiny_training, wait_for
from webui.core.problems import ProblemError
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.system.children import ended_with
from webui.system.devices import list_devices
from webui.system.processes import JOB_VARIABLE, end_job_processes, job_processes, start_time

FOREVER = 10**7


def started(manager, job):
    return wait_for(lambda: (found := manager.get(job.id)).pid and found)


def fill_the_machine(manager, job):
    """Describe a job as so large that nothing fits beside it."""
    manager.store.change(job.id, held={"cpu": list_devices()[-1].total_bytes})


@pytest.mark.real_processes
def test_the_queue_advances_by_itself_and_stop_cancels_the_pipeline(manager, base):
    first = started(manager, manager.submit(tiny_training(base, "first", max_steps=FOREVER, deploy=True)))
    second = manager.submit(tiny_training(base, "second", max_steps=FOREVER))
    waiting = wait_for(lambda: manager.get(second.id).waiting)
    assert waiting.message(EN) == f"Waiting for a device, behind {first.id}."
    worker = psutil.Process(first.pid)
    assert worker.environ()["CUDA_VISIBLE_DEVICES"] == ""
    assert worker.parent() not in psutil.Process().children(recursive=True)

    assert manager.stop(first.id).status == "stopped"
    assert is_gone(worker)
    wait_for(lambda: manager.store.get(second.id).status == "running")
    followers = [settle(manager, each) for each in manager.store.pipeline(first)[1:]]
    assert [(each.kind, each.status, codes(each)) for each in followers] == [
        ("merge", "stopped", ["cancelled"]),
        ("deploy", "stopped", ["cancelled"]),
    ]
    assert [each.status for each in manager.store.pipeline(manager.resume(first.id))] == ["queued"] * 3


@pytest.mark.real_processes
def test_a_job_whose_supervisor_died_is_interrupted_and_its_worker_ended(manager, base):
    job = started(manager, manager.submit(tiny_training(base, "a", max_steps=FOREVER)))
    worker = psutil.Process(job.pid)
    worker.parent().kill()
    job = settle(manager, job)
    assert (job.status, job.held, codes(job)) == ("interrupted", {}, ["killed"])
    assert is_gone(worker)


def test_stop_reaches_a_child_that_detached_and_ignores_signals_and_no_other_process(tmp_path):
    stubborn = "import os,signal,time; os.fork() and os._exit(0); os.setsid(); signal.signal(15, signal.SIG_IGN)"
    script = [sys.executable, "-c", stubborn + "; print(os.getpid(), flush=True); time.sleep(120)"]
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        with subprocess.Popen(script, env=os.environ | {JOB_VARIABLE: str(tmp_path)}, stdout=subprocess.PIPE) as parent:
            orphan = psutil.Process(int(parent.stdout.readline()))
        # The recorded pid has been given to another process since.
        end_job_processes(str(tmp_path), bystander.pid, start_time(bystander.pid) - 100, grace_seconds=0.2)
        assert is_gone(orphan)
        assert bystander.poll() is None
        bystander.stdin.write(b"\n")


def test_a_helper_has_ended_only_when_what_it_started_has():
    """A killed process takes a while to give its memory back, and the next engine needs that memory."""
    stubborn = "import os,signal,time; os.fork() and time.sleep(120); signal.signal(15, signal.SIG_IGN)"
    script = stubborn + "; held = b'x' * 2**28; print(os.getpid(), flush=True); time.sleep(120)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, process_group=0) as front:
        with ended_with(front):
            engine = psutil.Process(int(front.stdout.readline()))
        assert is_gone(engine)


@pytest.mark.real_processes
def test_one_name_goes_to_one_of_several_simultaneous_submissions(manager, base):
    def submit(_):
        try:
            return manager.submit(tiny_training(base, "same", max_steps=FOREVER)).status
        except ProblemError as refused:
            return refused.problem.code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(submit, range(4))) == ["name_taken"] * 3 + ["queued"]


def test_a_blocking_deployment_is_paused_and_brought_back(manager, trained, base):
    copy_models(trained, manager, "merged")
    deployment = run(manager, DeploySpec(model="merged"))
    fill_the_machine(manager, deployment)
    job = manager.submit(tiny_training(base, "a", max_steps=FOREVER))
    assert wait_for(lambda: manager.get(job.id).blockers) == [deployment.id]

    manager.make_room(job.id)
    assert not job_processes(str(deployment.folder), deployment.pid, deployment.pid_started)
    started(manager, job)
    back = settle(manager, deployment)
    assert back.serving and back.result.url == deployment.result.url and back.pid != deployment.pid


def test_a_model_loaded_for_chat_is_shared_and_gives_way_to_work(manager, base):
    chat = run(manager, ChatSpec(model=str(base)))
    assert manager.submit(ChatSpec(model=str(base))).id == chat.id
    fill_the_machine(manager, chat)
    started(manager, manager.submit(tiny_training(base, "a", max_steps=FOREVER)))
    assert (manager.get(chat.id).status, codes(chat)) == ("stopped", ["cancelled"])


@pytest.mark.real_processes
def test_a_killed_engine_fails_its_job_with_the_signal(manager, base):
    chat = run(manager, ChatSpec(model=str(base)))
    psutil.Process(chat.pid).children()[0].send_signal(signal.SIGKILL)
    wait_for(lambda: not manager.get(chat.id).active)
    assert manager.get(chat.id).status == "failed"
    assert "SIGKILL" in chat.state.problems[0].message(EN)


def test_a_job_whose_name_was_taken_meanwhile_resumes_under_the_next(manager, base):
    first = manager.stop(manager.submit(tiny_training(base, "a", max_steps=FOREVER)).id)
    manager.submit(tiny_training(base, "a", max_steps=FOREVER))
    resumed = manager.resume(first.id)
    assert (resumed.name, resumed.spec.name) == ("a-2", "a-2")


def test_an_adapter_is_refused_where_a_whole_model_is_needed_and_the_reverse(trained):
    for spec in (MergeSpec(adapter="tuned", base="tuned", name="a"), MergeSpec(adapter="merged", name="a")):
        with pytest.raises(ProblemError) as refused:
            trained.submit(spec)
        assert refused.value.problem.code == "missing_file"


def test_unknown_and_finished_jobs_are_refused(trained):
    for job, code in (("../x", "unknown_job"), ("train-1", "not_resumable")):
        with pytest.raises(ProblemError) as refused:
            trained.resume(job)
        assert refused.value.problem.code == code


@pytest.mark.parametrize("sound", [True, False])
def test_a_deployment_paused_for_its_replacement_returns_only_if_that_fails(manager, trained, base, sound):
    folder = copy_models(trained, manager, "tuned", "merged")
    if not sound:
        base_weights_put_back(folder, base)
    old = run(manager, DeploySpec(model="tuned", name="api"))
    fill_the_machine(manager, old)
    new = manager.submit(DeploySpec(model="merged", name="api"))
    wait_for(lambda: manager.get(new.id).blockers)
    manager.make_room(new.id)
    assert (settle(manager, new).serving, settle(manager, old).serving) == (sound, not sound)


@pytest.mark.slow
def test_a_deployment_that_is_paused_for_a_pipeline_does_not_block_its_later_steps(manager, trained, base):
    copy_models(trained, manager, "merged")
    old = run(manager, DeploySpec(model="merged"))
    fill_the_machine(manager, old)
    job = manager.submit(tiny_training(base, "a", deploy=True))
    wait_for(lambda: manager.get(job.id).blockers)
    manager.make_room(job.id)
    steps = [settle(manager, step) for step in manager.store.pipeline(job)]
    back = settle(manager, old)
    assert steps[-1].serving and back.serving and back.started_at > steps[-1].started_at
