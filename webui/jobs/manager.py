"""Submit, stop and resume jobs. There is no daemon: any process may make a Manager, and all see the same state.

A job is alive exactly while its supervisor holds the lock in its folder. The submitter takes that lock before the
row is visible and hands it over, so there is no moment at which a live job looks dead.
"""

import fcntl
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO

from webui.core.events import Events
from webui.core.log import JOB_VARIABLE
from webui.core.problems import Problem, ProblemError, error, problem, warning
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace
from webui.jobs import admit
from webui.jobs.job import Job, Status
from webui.jobs.migrations import upgrade_workspace
from webui.jobs.store import NO_LIMIT, JobTable, Store
from webui.kinds.registry import KINDS, write_spec
from webui.models.folder import read_card
from webui.system.processes import end_job_processes, module_command, own_environment

_LOCK_FILE = "lock"


class Manager:
    def __init__(self, workspace: Workspace | None = None) -> None:
        self.workspace = workspace or Workspace()
        upgrade_workspace(self.workspace)
        self.store = Store(self.workspace)
        # Set in a process that runs for long. A job that it finds dead was killed, and not lost in a reboot.
        self.is_watching = False

    def submit(self, spec: JobSpec) -> Job:
        """Queues a job, and any that follow from it. Returns the first."""
        specs = admit.admit(spec, self.workspace, self.active())
        with ExitStack() as open_files:
            with self.store.writing() as rows:
                if running := _equal_on_demand_job(specs[0], rows):
                    return running
                admit.check_names(specs, self.workspace, rows.active())
                jobs = _add_pipeline(specs, rows)
                locks = [_take_lock(job, open_files) for job in jobs]
            for job, lock in zip(jobs, locks, strict=True):
                self._start_supervisor(job, lock)
        return jobs[0]

    def _start_supervisor(self, job: Job, lock: IO[bytes]) -> None:
        environment = own_environment() | {"TUNEPROOF_HOME": str(self.workspace.root)}
        environment.pop(JOB_VARIABLE, None)
        with job.log.open("ab") as log:
            subprocess.run(  # returns as soon as the supervisor has forked away
                module_command("webui.jobs.detach", job.id),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=job.folder,
                env=environment,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=False,
            )

    def active(self) -> list[Job]:
        """Returns the queued and running jobs, after recording the end of any whose supervisor is gone."""
        for job in self.store.active():
            self._finish_if_abandoned(job)
        return self.store.active()

    def _finish_if_abandoned(self, job: Job) -> None:
        job.folder.mkdir(exist_ok=True)
        # On NFS, a shared lock needs a file that is open for reading, and an exclusive one for writing.
        with (job.folder / _LOCK_FILE).open("a+b") as lock, (job.folder / "cleanup.lock").open("ab") as cleanup_lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            fcntl.flock(cleanup_lock, fcntl.LOCK_EX)
            job = self.store.get(job.id)  # another process may have finished it meanwhile
            if not job.active:
                return
            comes_back = not (self.is_watching or job.stop_requested or job.traits.is_on_demand)
            with suppress(ProblemError):  # on a full disk, the next look records it
                self.finish(job, "interrupted", problem("killed.supervisor"), comes_back)

    def recover(self) -> list[Job]:
        """Queues again what was queued, running or serving when the machine went down, and returns those jobs."""
        self.active()
        self.is_watching = True
        with self.store.reading() as rows:
            lost = rows.cut_off()
        lost_ids = {job.id for job in lost}
        for job in lost:
            self.store.change(job.id, comes_back=False)
            newer = [other for other in self.store.active() if other.id not in lost_ids]
            was_submitted_again = any(other.kind == job.kind and other.name == job.name for other in newer)
            if not was_submitted_again:
                self._requeue(job.id, job.paused_for)
        return [job for job in self.store.active() if job.id in lost_ids]

    def get(self, job_id: str) -> Job:
        self.active()
        return self.store.get(job_id)

    def recent(self, kinds: tuple[str, ...] = (), limit: int = NO_LIMIT) -> list[Job]:
        self.active()
        return self.store.recent(kinds, limit)

    def accompanied_by(self, companion: Job) -> list[Job]:
        return [job for job in self.active() if job.companion == companion.spec]

    def finish(self, job: Job, status: Status, cause: Problem | None = None, comes_back: bool = False) -> None:
        """Clears up after a job, and only then gives its devices back."""
        end_job_processes(str(job.folder), job.pid, job.pid_started)
        job.traits.clean_up(job.folder)
        shutil.rmtree(self.workspace.draft(job.id), ignore_errors=True)
        if job.scratch:
            shutil.rmtree(job.scratch, ignore_errors=True)
        if cause:
            with suppress(OSError):  # a full disk must not keep the devices reserved
                Events(job.folder, echo=False).problem(cause)
        self.store.change(
            job.id,
            status=status,
            ended_at=time.time(),
            comes_back=comes_back,
            held={},
            waiting=None,
            blockers=[],
            scratch=None,
        )

    def request_stop(self, job_id: str, reason: Problem | None = None) -> None:
        with self.store.writing() as rows:
            job = rows.get(job_id)
            if job.comes_back:
                rows.update(job, comes_back=False)
            if job.active and not job.stop_requested:
                rows.update(job, stop_requested=True)
                if reason:
                    Events(job.folder, echo=False).problem(reason)

    def stop(self, job_id: str) -> Job:
        """Returns when no process of the job is left. The jobs that have it as their companion end too."""
        job = self.get(job_id)
        if job.active and job.traits.is_companion:
            for dependent in self.accompanied_by(job):
                self.stop(dependent.id)
        self.request_stop(job_id)
        while (job := self.get(job_id)).active:
            time.sleep(0.1)
        return job

    def resume(self, job_id: str, spec: JobSpec | None = None) -> Job:
        """Queues a job again under the same id, with the rest of its pipeline. `spec` replaces its own."""
        job = self.get(job_id)
        if not job.resumable:
            raise error("not_resumable.any", job=job_id, status=job.status)
        if spec:
            write_spec(job.folder, spec)
        pipeline = self.store.pipeline(job)
        remaining = pipeline[pipeline.index(job) :]
        # A follower that was cancelled a moment ago may not have noticed yet.
        for follower in remaining[1:]:
            if follower.status == "queued":
                self.stop(follower.id)
        new_names = self._rename_where_taken([self.store.get(step.id) for step in remaining])
        for step in remaining:
            self._requeue(step.id)
            if new_name := new_names.get(step.id):
                Events(step.folder, echo=False).problem(warning("name_taken.renamed", name=step.name, free=new_name))
        return self.store.get(job_id)

    def unfinished_names(self) -> set[str]:
        """Returns the names of the models that jobs are going to make, or would make if they were resumed."""
        with self.store.reading() as rows:
            return admit.claimed_names(rows.active() + rows.paused())

    def _rename_where_taken(self, steps: list[Job]) -> dict[str, str]:
        """Gives a free name to each model that the steps have yet to make, if another has taken its own.

        Returns the new names by job id. The later steps follow the change.
        """
        new_names: dict[str, str] = {}
        renamed_models: dict[str, str] = {}
        with self.store.writing() as rows:
            claimed = admit.claimed_names(rows.active())
            for step in steps:
                if not rows.get(step.id).resumable:
                    continue
                spec = step.spec.with_texts_changed("model", lambda model: renamed_models.get(model, model))
                free_name = self.workspace.free_name(step.name, claimed)
                is_unmade = step.traits.makes_model and read_card(self.workspace.models / step.name).job != step.id
                if is_unmade and free_name != step.name:
                    spec = spec.changed(name=free_name)
                    rows.update(step, name=free_name)
                    new_names[step.id] = free_name
                    renamed_models[step.name] = free_name
                    claimed.add(free_name)
                if spec != step.spec:
                    write_spec(step.folder, spec)
        return new_names

    def _requeue(self, job_id: str, paused_for: str | None = None) -> None:
        with ExitStack() as open_files:
            while (job := self.store.get(job_id)).resumable:
                try:
                    lock = _take_lock(job, open_files, fcntl.LOCK_NB)
                except BlockingIOError:  # the last supervisor is on its way out, or another resume came first
                    time.sleep(0.05)
                    continue
                with self.store.writing() as rows:
                    if not rows.get(job_id).resumable:
                        return
                    Events(job.folder).restart()
                    identity = job.model_dump(include={"id", "kind", "name", "after"})
                    job = rows.update(Job(**identity, folder=job.folder, paused_for=paused_for, queued_at=time.time()))
                self._start_supervisor(job, lock)
                return

    def make_room(self, job_id: str) -> None:
        """Pauses the permanent jobs that block a job. They queue behind it, and so come back when it is done."""
        blockers = self.get(job_id).blockers
        for blocker in blockers:
            self.stop(blocker)
        for blocker in blockers:
            self._requeue(blocker, paused_for=job_id)


def _equal_on_demand_job(spec: JobSpec, rows: JobTable) -> Job | None:
    if not KINDS[spec.kind].is_on_demand:
        return None
    return next((job for job in rows.active() if job.spec == spec and not job.stop_requested), None)


def _add_pipeline(specs: Sequence[JobSpec], rows: JobTable) -> list[Job]:
    jobs: list[Job] = []
    for spec in specs:
        job = rows.add(spec.kind, spec.job_name, after=jobs[-1].id if jobs else None)
        job.folder.mkdir(exist_ok=True)
        write_spec(job.folder, spec)
        jobs.append(job)
    return jobs


def _take_lock(job: Job, open_files: ExitStack, flags: int = 0) -> IO[bytes]:
    lock = open_files.enter_context((job.folder / _LOCK_FILE).open("ab"))
    fcntl.flock(lock, fcntl.LOCK_EX | flags)
    return lock
