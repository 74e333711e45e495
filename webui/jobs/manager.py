"""Submit, stop and resume jobs. There is no daemon: any process may make a Manager, and all see the same state.

A job is alive exactly while its supervisor holds the lock in its folder. The submitter takes that lock before the
row is visible and hands it over, so there is no moment at which a live job looks dead.
"""

import fcntl
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import IO

from webui.core.events import Events
from webui.core.problems import Problem, ProblemError, error, problem
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace, write_text
from webui.jobs import admit
from webui.jobs.store import Job, Rows, Status, Store
from webui.kinds.registry import KINDS, SPEC_FILE
from webui.models.folder import read_card
from webui.system.processes import JOB_VARIABLE, end_job_processes, module_command, own_environment


class Manager:
    def __init__(self, workspace: Workspace | None = None) -> None:
        self.workspace = workspace or Workspace()
        self.store = Store(self.workspace)
        self.is_watching = False  # set by what runs on, so that it can't be the first thing after a reboot

    def submit(self, spec: JobSpec) -> Job:
        """Queue a job, and any that follow from it. Returns the first."""
        specs = admit.admit(spec, self.workspace, self.active())
        with ExitStack() as locks:
            with self.store.writing() as rows:
                if same := self._already_loaded(specs[0], rows):
                    return same
                admit.check_names(specs, self.workspace, rows.active())
                queued: list[tuple[Job, IO[bytes]]] = []
                for each in specs:
                    job = rows.add(each.kind, each.job_name, queued[-1][0].id if queued else None)
                    job.folder.mkdir(exist_ok=True)
                    write_text(job.folder / SPEC_FILE, each.model_dump_json(indent=2))
                    queued.append((job, _lock(job, locks)))
            for job, lock in queued:
                self._start_supervisor(job, lock)
        return queued[0][0]

    @staticmethod
    def _already_loaded(spec: JobSpec, rows: Rows) -> Job | None:
        if not KINDS[spec.kind].is_on_demand:
            return None
        return next((job for job in rows.active() if job.spec == spec and not job.stop_requested), None)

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
        """The queued and running jobs, after recording the end of any whose supervisor is gone."""
        for job in self.store.active():
            job.folder.mkdir(exist_ok=True)
            # On NFS, a shared lock needs a file that is open for reading, and an exclusive one for writing.
            with (job.folder / "lock").open("a+b") as lock, (job.folder / "cleanup.lock").open("ab") as cleanup:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                fcntl.flock(cleanup, fcntl.LOCK_EX)
                if (job := self.store.get(job.id)).active:
                    comes_back = not (self.is_watching or job.stop_requested or job.traits.is_on_demand)
                    with suppress(ProblemError):  # on a full disk, the next look records it
                        self.finish(job, "interrupted", problem("killed.supervisor"), comes_back)
        return self.store.active()

    def recover(self) -> list[Job]:
        """Queue again what was queued, running or serving when the machine went down."""
        self.active()
        self.is_watching = True
        with self.store.reading() as rows:
            lost = rows.cut_off()
        for job in lost:
            self.store.change(job.id, comes_back=False)
            if not any(
                (each.kind, each.name) == (job.kind, job.name)
                for each in self.store.active()
                if each.id not in {one.id for one in lost}
            ):
                self._requeue(job.id, job.paused_for)
        return [job for job in self.store.active() if job.id in {each.id for each in lost}]

    def get(self, job: str) -> Job:
        self.active()
        return self.store.get(job)

    def recent(self, kinds: tuple[str, ...] = (), limit: int = -1) -> list[Job]:
        self.active()
        return self.store.recent(kinds, limit)

    def finish(self, job: Job, status: Status, cause: Problem | None = None, comes_back: bool = False) -> None:
        """Clear up after a job, and only then give its devices back."""
        end_job_processes(str(job.folder), job.pid, job.pid_started)
        shutil.rmtree(self.workspace.draft(job.id), ignore_errors=True)
        if job.scratch:
            shutil.rmtree(job.scratch, ignore_errors=True)
        if cause:
            with suppress(OSError):  # a full disk must not keep the devices reserved
                Events(job.folder, echo=False).problem(cause)
        released: dict[str, object] = {"held": {}, "waiting": None, "blockers": [], "scratch": None}
        self.store.change(job.id, status=status, ended_at=time.time(), comes_back=comes_back, **released)

    def request_stop(self, job: str, reason: Problem | None = None) -> None:
        with self.store.writing() as rows:
            if (found := rows.get(job)).comes_back:
                rows.update(found, comes_back=False)
            if found.active and not found.stop_requested:
                rows.update(found, stop_requested=True)
                if reason:
                    Events(found.folder, echo=False).problem(reason)

    def stop(self, job: str) -> Job:
        """Returns when no process of the job is left. The jobs that have it as their companion end too."""
        found = self.get(job)
        if found.active and found.traits.is_companion:
            for dependent in self.accompanied_by(found):
                self.stop(dependent.id)
        self.request_stop(job)
        while (found := self.get(job)).active:
            time.sleep(0.1)
        return found

    def accompanied_by(self, companion: Job) -> list[Job]:
        return [job for job in self.active() if job.companion == companion.spec]

    def resume(self, job: str) -> Job:
        """Queue a job again under the same id, with the rest of its pipeline."""
        found = self.get(job)
        if not found.resumable:
            raise error("not_resumable.any", job=job, status=found.status)
        chain = self.store.pipeline(found)
        chain = chain[chain.index(found) :]
        # Its name may have gone to another job since. Better to hear that now than after the training.
        makers = [each for each in chain if each.traits.makes_model and each.resumable]
        unmade = [each.spec for each in makers if read_card(self.workspace.models / each.name).job != each.id]
        admit.check_names(unmade, self.workspace, self.active())
        # A follower that was cancelled a moment ago may not have noticed yet.
        for each in chain[1:]:
            if each.status == "queued":
                self.stop(each.id)
        for each in chain:
            self._requeue(each.id)
        return self.store.get(job)

    def _requeue(self, id_: str, paused_for: str | None = None) -> None:
        with ExitStack() as locks:
            while (job := self.store.get(id_)).resumable:
                try:
                    lock = _lock(job, locks, fcntl.LOCK_NB)
                except BlockingIOError:  # the last supervisor is on its way out, or another resume came first
                    time.sleep(0.05)
                    continue
                with self.store.writing() as rows:
                    if not rows.get(id_).resumable:
                        return
                    Events(job.folder).restart()
                    fresh = job.model_dump(include={"id", "kind", "name", "after"})
                    job = rows.update(Job(**fresh, folder=job.folder, paused_for=paused_for, queued_at=time.time()))
                self._start_supervisor(job, lock)
                return

    def make_room(self, job: str) -> None:
        """Pause the permanent jobs that block a job. They queue behind it, and so come back when it is done."""
        blockers = self.get(job).blockers
        for blocker in blockers:
            self.stop(blocker)
        for blocker in blockers:
            self._requeue(blocker, paused_for=job)


def _lock(job: Job, locks: ExitStack, flags: int = 0) -> IO[bytes]:
    lock = locks.enter_context((job.folder / "lock").open("ab"))
    fcntl.flock(lock, fcntl.LOCK_EX | flags)
    return lock
