"""The next job's worker starts while this one is checked. Here the CPU passes for a device that leaves cores idle."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.support import copy_models, is_gone, wait_for
from webui.core.events import Events
from webui.jobs import supervisor
from webui.jobs.manager import _add_pipeline, _take_lock
from webui.jobs.worker_process import leaves_cores_idle
from webui.kinds.merge.spec import MergeSpec
from webui.system.processes import job_processes


@pytest.fixture
def waiting(manager, trained, monkeypatch):
    """Returns a function that queues a merge behind a job that is being checked, until its worker is there."""
    copy_models(trained, manager, "tuned")
    monkeypatch.setenv("TUNEPROOF_HOME", str(manager.workspace.root))
    monkeypatch.setattr(supervisor, "leaves_cores_idle", bool)
    monkeypatch.setattr(supervisor, "has_memory_for_imports", lambda: True)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:

        def queue(held):
            with manager.store.writing() as rows:
                earlier, job = _add_pipeline([MergeSpec(adapter="tuned", name=name) for name in "ab"], rows)
                for queued in (earlier, job):
                    _take_lock(queued, stack)
            manager.store.change(earlier.id, status="running", held=held)
            Events(earlier.folder).output(manager.workspace.models / "tuned")
            supervising = threads.submit(supervisor.Supervisor(manager, job.id).run)
            processes = wait_for(lambda: job_processes(str(job.folder), None, None), 60)
            worker = next(process for process in processes if process.ppid() == psutil.Process().pid)
            assert manager.get(job.id).state.phase is None

            def after(status):
                manager.finish(earlier, status)
                supervising.result()
                return manager.get(job.id)

            return worker, after

        yield queue


@pytest.mark.parametrize(("held", "is_used"), [({"cpu": 1}, True), ({"cuda:0": 1}, False)])
def test_it_does_the_job_only_on_the_devices_that_it_was_started_for(waiting, held, is_used):
    worker, after = waiting(held)
    job = after("succeeded")
    assert (job.status, job.state.verdict) == ("succeeded", "pass"), job.log_tail()
    assert (job.pid == worker.pid) == is_used and is_gone(worker)


def test_it_ends_without_doing_anything_if_the_check_fails(waiting, manager):
    worker, after = waiting({"cpu": 1})
    assert after("failed").status == "stopped"
    assert is_gone(worker) and manager.workspace.model_names() == ["tuned"]


def test_none_starts_beside_a_job_that_uses_every_core():
    assert [leaves_cores_idle(held) for held in ({"cuda:0": 1}, {"cpu": 1}, {})] == [True, False, False]
