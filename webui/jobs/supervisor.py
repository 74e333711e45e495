"""One job's keeper: waits its turn, runs the worker with its output going to the log, and records how it ended."""

import os
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable

from webui.core.problems import Problem, problem, warning
from webui.core.spec import JobSpec
from webui.jobs.manager import Manager
from webui.jobs.schedule import Claim, Decision, decide
from webui.jobs.store import Job, Status
from webui.system.crashes import OomKills, explain
from webui.system.devices import device_environment, list_devices
from webui.system.processes import JOB_VARIABLE, module_command, start_time

_POLL_SECONDS = 0.25
_MAX_COMPANION_FAILURES = 3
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
_TUNABLES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # huge pages, unless the user has tuned glibc

Ending = tuple[Status, Problem | None]


class Supervisor:
    def __init__(self, manager: Manager, job: str) -> None:
        self.manager, self.store, self.id = manager, manager.store, job
        manager.is_watching = True
        self._companion: str | None = None
        self._companion_failures = 0

    def run(self) -> None:
        try:
            early = self._wait_for_other(self._predecessor) or self._wait_for_other(self._successor)
            ending = early or self._wait_for_devices() or self._work()
        except Exception as crash:
            traceback.print_exc()
            ending = "failed", explain(crash)
        self.manager.finish(self.store.get(self.id), *ending)

    def _wait_for_other(self, other_of: Callable[[Job], Ending | Problem | None]) -> Ending | None:
        """`other_of` says why it must wait, or how it ends without running, or nothing if it may go on."""
        while not (job := self.store.get(self.id)).stop_requested:
            if not isinstance(outcome := other_of(job), Problem):
                return outcome
            if job.waiting is None:
                self.store.change(self.id, waiting=outcome)
            time.sleep(2 * _POLL_SECONDS)
        return "stopped", None

    def _predecessor(self, job: Job) -> Ending | Problem | None:
        if job.after is None:
            return None
        earlier = self.manager.get(job.after)
        if job.goes_on_after(earlier):
            return None
        if earlier.active:
            return warning("waiting.after", job=earlier.id)
        return "stopped", warning("cancelled.after", job=earlier.id)

    def _successor(self, job: Job) -> Ending | Problem | None:
        """A job that was paused for its own replacement comes back only if that one fails."""
        new = self.manager.get(job.paused_for) if job.paused_for else None
        if new is None or (new.kind, new.name) != (job.kind, job.name) or not new.active:
            return None
        return (
            ("stopped", warning("cancelled.replaced", job=new.id))
            if new.serving
            else warning("waiting.successor", job=new.id)
        )

    def _wait_for_devices(self) -> Ending | None:
        job = self.store.get(self.id)
        need = job.traits.need(job.spec, self.manager.workspace)
        self.store.change(self.id, need=need)
        while True:
            self.manager.active()  # frees the devices of jobs whose supervisor died
            devices = list_devices()
            with self.store.writing() as rows:
                if (job := rows.get(self.id)).stop_requested:
                    return "stopped", None
                others = [each for each in rows.active() if each.id != job.id]
                running = _claims([each for each in others if each.status == "running"])
                earlier = [each for each in others if each.status == "queued" and each.queued_at < job.queued_at]
                # An earlier job that is still sizing itself up keeps its place.
                sizing = any(each.need is None and each.waiting is None for each in earlier)
                decision = decide(need, running, _claims(earlier), devices) if need else Decision("run")
                if decision.outcome == "run" and not (need and sizing):
                    now = time.time()
                    rows.update(job, status="running", held=decision.held, started_at=now, waiting=None, blockers=[])
                    return None
                if decision.outcome != "run":
                    waiting = warning(f"waiting.{decision.outcome}", job=", ".join(decision.jobs))
                    if waiting != job.waiting:
                        rows.update(job, waiting=waiting, blockers=[*decision.jobs] * (decision.outcome == "blocked"))
            if decision.outcome == "evict":
                for evicted in decision.jobs:
                    self.manager.request_stop(evicted, warning("cancelled.gave_way", job=self.id))
            time.sleep(2 * _POLL_SECONDS)

    def _work(self) -> Ending:
        # A socket's path may have about 100 bytes, and the worker makes its sockets in here.
        parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 55 else "/tmp"
        job = self.store.change(self.id, scratch=tempfile.mkdtemp(prefix="tuneproof-", dir=parent))
        own = {JOB_VARIABLE: str(job.folder), "TMPDIR": str(job.scratch)}
        worker = subprocess.Popen(
            module_command("webui.worker", str(job.folder)),
            env=_TUNABLES | os.environ | WORKER_ENVIRONMENT | device_environment(job.held) | own,
            start_new_session=True,
        )
        self.store.change(self.id, pid=worker.pid, pid_started=start_time(worker.pid))
        kills = OomKills()
        while worker.poll() is None:
            kills.look()
            if self.store.get(self.id).stop_requested:
                return "stopped", None
            if job.traits.is_companion and not self.manager.accompanied_by(job):
                return "succeeded", None
            if job.companion and (failure := self._keep_running(job.companion)):
                return "failed", failure
            time.sleep(_POLL_SECONDS)
        if worker.returncode < 0:
            return "interrupted", kills.explain(worker.returncode, "killed.worker")
        if worker.returncode == 0:
            return "succeeded", None
        explained = any(not each.warning for each in job.state.problems)
        silent = problem("unexpected_error.exit", status=worker.returncode, detail=job.log_tail())
        return "failed", None if explained else silent

    def _keep_running(self, spec: JobSpec) -> Problem | None:
        """Starts the job's companion, and starts it again if it dies. Returns why, if it keeps failing."""
        if self._companion:
            companion = self.manager.get(self._companion)
            if companion.active:
                return None
            self._companion_failures = self._companion_failures + 1 if companion.status == "failed" else 0
            if self._companion_failures >= _MAX_COMPANION_FAILURES:
                return companion.state.problems[0]
        self._companion = self.manager.submit(spec).id
        return None


def _claims(jobs: list[Job]) -> list[Claim]:
    return [Claim(job.id, job.need, job.held) for job in jobs if job.need]
