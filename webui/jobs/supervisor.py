"""A job's supervisor: it waits for the job's turn, runs the worker, and records how the job ended."""

import subprocess
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from webui.core.events import Events
from webui.core.problems import Problem, problem, warning
from webui.core.spec import JobSpec
from webui.jobs.job import Job, Status
from webui.jobs.manager import Manager
from webui.jobs.schedule import Claim, Placement, decide
from webui.jobs.store import JobTable
from webui.jobs.worker_process import new_scratch_folder, start_worker
from webui.kinds.kind import Admission
from webui.kinds.registry import write_spec
from webui.system.crashes import OomKills, explain
from webui.system.devices import Device, list_devices
from webui.system.processes import start_time

_WORKER_POLL_SECONDS = 0.25
_QUEUE_POLL_SECONDS = 0.5
_MAX_COMPANION_FAILURES = 3


@dataclass(frozen=True)
class Ending:
    status: Status
    cause: Problem | None = None


class Supervisor:
    def __init__(self, manager: Manager, job_id: str) -> None:
        self._manager = manager
        self._store = manager.store
        self._id = job_id
        self._companion_id: str | None = None
        self._companion_failures = 0
        manager.is_watching = True

    def run(self) -> None:
        try:
            ending = (
                self._wait_for(self._predecessor)
                or self._wait_for(self._replacement)
                or self._wait_for_devices()
                or self._work()
            )
        except Exception as crash:
            traceback.print_exc()
            ending = Ending("failed", explain(crash))
        self._manager.finish(self._store.get(self._id), ending.status, ending.cause)

    def _wait_for(self, look: Callable[[Job], Ending | Problem | None]) -> Ending | None:
        """`look` returns why the job must wait, or how it ends without running, or None if it may go on."""
        while True:
            job = self._store.get(self._id)
            if job.stop_requested:
                return Ending("stopped")
            outcome = look(job)
            if not isinstance(outcome, Problem):
                return outcome
            if job.waiting is None:
                self._store.change(self._id, waiting=outcome)
            time.sleep(_QUEUE_POLL_SECONDS)

    def _predecessor(self, job: Job) -> Ending | Problem | None:
        if job.after is None:
            return None
        earlier = self._manager.get(job.after)
        if job.goes_on_after(earlier):
            return None
        if earlier.active:
            return warning("waiting.after", job=earlier.id)
        return Ending("stopped", warning("cancelled.after", job=earlier.id))

    def _replacement(self, job: Job) -> Ending | Problem | None:
        """A paused job lets the later steps of the other's pipeline go first, and ends if one of them replaces it."""
        if job.paused_for is None:
            return None
        paused_for = self._manager.get(job.paused_for)
        pipeline = self._store.pipeline(paused_for)
        for other in pipeline:
            if other.active and other.kind == job.kind and other.name == job.name:
                if other.serving:
                    return Ending("stopped", warning("cancelled.replaced", job=other.id))
                return warning("waiting.successor", job=other.id)
        for other in pipeline:
            if other.active and not other.serving and other.id != paused_for.id:
                return warning("waiting.after", job=other.id)
        return None

    def _wait_for_devices(self) -> Ending | None:
        job = self._store.get(self._id)
        self._store.change(self._id, need=job.traits.need(job.spec, self._manager.workspace))
        while True:
            self._manager.active()  # frees the devices of jobs whose supervisor died
            devices = list_devices()
            with self._store.writing() as rows:
                job = rows.get(self._id)
                if job.stop_requested:
                    return Ending("stopped")
                decision = _decide(job, rows, devices)
                if decision and decision.outcome == "run":
                    now = time.time()
                    rows.update(job, status="running", held=decision.held, started_at=now, waiting=None, blockers=[])
                    return None
                if decision:
                    _note_waiting(job, decision, rows)
            if decision and decision.outcome == "evict":
                for evicted in decision.jobs:
                    self._manager.request_stop(evicted, warning("cancelled.gave_way", job=self._id))
            time.sleep(_QUEUE_POLL_SECONDS)

    def _settle(self, job: Job) -> None:
        admission = Admission(self._manager.workspace, [active.spec for active in self._store.active()])
        spec = job.traits.settle(job.spec, admission, Events(job.folder, echo=False))
        if spec != job.spec:
            write_spec(job.folder, spec)

    def _work(self) -> Ending:
        job = self._store.get(self._id)
        self._settle(job)
        job = self._store.change(self._id, scratch=job.scratch or new_scratch_folder())  # with the settled spec
        worker = start_worker(job)
        self._store.change(self._id, pid=worker.pid, pid_started=start_time(worker.pid))
        kills = OomKills()
        while worker.poll() is None:
            kills.look()
            if ending := self._reason_to_end(job):
                job.traits.wind_down(job.spec, job.folder, lambda: worker.poll() is None)
                return ending
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_WORKER_POLL_SECONDS)

        if worker.returncode == 0:
            return Ending("succeeded")
        if worker.returncode < 0:
            return Ending("interrupted", kills.explain(worker.returncode, "killed.worker"))
        has_said_why = any(not reported.warning for reported in job.state.problems)
        if has_said_why:
            return Ending("failed")
        return Ending("failed", problem("unexpected_error.exit", status=worker.returncode, detail=job.log_tail()))

    def _reason_to_end(self, job: Job) -> Ending | None:
        if self._store.get(self._id).stop_requested:
            return Ending("stopped")
        if job.traits.is_companion and not self._manager.accompanied_by(job):
            return Ending("succeeded")
        failure = self._keep_running(job.companion) if job.companion else None
        return Ending("failed", failure) if failure else None

    def _keep_running(self, spec: JobSpec) -> Problem | None:
        """Starts the job's companion, and starts it again if it dies. Returns why, if it keeps failing."""
        if self._companion_id:
            companion = self._manager.get(self._companion_id)
            if companion.active:
                return None
            self._companion_failures = self._companion_failures + 1 if companion.status == "failed" else 0
            if self._companion_failures >= _MAX_COMPANION_FAILURES:
                return companion.state.problems[0]
        self._companion_id = self._manager.submit(spec).id
        return None


def _decide(job: Job, rows: JobTable, devices: list[Device]) -> Placement | None:
    """Returns None if the job could run, but an earlier one is still working out its need, and so keeps its place."""
    if job.need is None:
        return Placement("run")
    others = [other for other in rows.active() if other.id != job.id]
    running = [other for other in others if other.status == "running"]
    earlier = [other for other in others if other.status == "queued" and other.queued_at < job.queued_at]
    decision = decide(job.need, _claims(running), _claims(earlier), devices)
    is_any_still_sizing = any(other.need is None and other.waiting is None for other in earlier)
    if decision.outcome == "run" and is_any_still_sizing:
        return None
    return decision


def _claims(jobs: list[Job]) -> list[Claim]:
    return [Claim(job.id, job.need, job.held) for job in jobs if job.need]


def _note_waiting(job: Job, decision: Placement, rows: JobTable) -> None:
    waiting = warning(f"waiting.{decision.outcome}", job=", ".join(decision.jobs))
    if waiting != job.waiting:
        blockers = list(decision.jobs) if decision.outcome == "blocked" else []
        rows.update(job, waiting=waiting, blockers=blockers)
