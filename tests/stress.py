"""Faults at random moments under load, and what must be true afterwards. `benchmarks/stress.py` runs it long."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.browser.driver import APP
from tests.support import free_port, reference_file, those, tiny_training, tuneproof, wait_for, weights
from webui.actions.chats import deployments
from webui.core.problems import ProblemError
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import read_card
from webui.system.processes import JOB_VARIABLE

KINDS = ("ui", "supervisor", "worker", "engine", "gateway", "clients", "everything", "disk")


class Stress:
    def __init__(self, manager, base, seed, may_fill_disk=False):
        self.manager, self.base, self.chance = manager, base, random.Random(seed)
        self.kinds = KINDS if may_fill_disk else KINDS[:-1]
        self.done, self.finished, self.names = Counter(), {}, iter(range(10**6))
        self.ui, self.port = None, free_port()
        manager.is_watching = True

    def start_ui(self):
        settings = {"TUNEPROOF_HOME": str(self.manager.workspace.root), "GRADIO_SERVER_PORT": str(self.port)}
        self.ui = subprocess.Popen([sys.executable, APP], env=os.environ | settings, stdout=subprocess.PIPE)

    def processes(self, module=""):
        """Those of this workspace, and no others."""
        found = []
        for each in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = each.environ().get("TUNEPROOF_HOME") == str(self.manager.workspace.root)
                if is_ours and module in " ".join(each.cmdline()) and each.status() != psutil.STATUS_ZOMBIE:
                    found.append(each)
        return found

    def keep_busy(self):
        manager, models = self.manager, self.manager.workspace.models
        for job in manager.recent():
            if job.status == "succeeded" and job.state.output and job.name not in self.finished:
                self.finished[job.name] = {
                    each.name: each.read_bytes() for each in (models / job.name).glob("*.safetensors")
                }
        active = {job.kind for job in manager.active()}
        adapters = [name for name in manager.workspace.model_names() if name.startswith("a")]
        wanted = {
            "train": lambda: tiny_training(self.base, f"a{next(self.names)}", max_steps=20, save_steps=1),
            "deploy": lambda: DeploySpec(model=str(self.base), name="served"),
            **(
                {"merge": lambda: MergeSpec(adapter=adapters[0], name=f"m{next(self.names)}", dtype="float32")}
                if adapters
                else {}
            ),
        }
        for kind in wanted.keys() - active:
            last = next(iter(manager.recent((kind,), 1)), None)
            with suppress(ProblemError):
                manager.resume(last.id) if last and last.resumable else manager.submit(wanted[kind]())

    def kill(self, found):
        for each in found:
            with suppress(psutil.Error):
                each.kill()
        return bool(found)

    def inject(self, kind):
        """Whether there was something to hit."""
        manager = self.manager
        if kind == "ui":
            self.ui.kill()
            self.ui.wait()
            self.start_ui()
        elif kind == "everything":  # as a power cut
            before = {job.id for job in manager.active() if job.kind == "deploy" and not job.stop_requested}
            while self.kill(self.processes()):
                time.sleep(0.05)
            self.ui.wait()
            self.start_ui()
            self.ui.stdout.readline()
            assert before <= {job.id for job in manager.active()}, "a deployment did not come back"
        elif kind == "clients":
            arguments = (
                ["merge", "nothing", "--name", "x"],
                ["jobs"],
                *[["deploy", self.base, "--name", "served", "--detach"]] * 2,
            )
            with ThreadPoolExecutor(4) as pool:
                assert [each.returncode for each in pool.map(lambda each: tuneproof(manager, *each), arguments)] == [
                    2,
                    0,
                    0,
                    0,
                ]
            for extra in deployments(manager)[1:]:
                manager.stop(extra.id)
        elif kind == "disk":
            return self.fill_disk()
        else:
            module = {
                "supervisor": "webui.jobs.detach",
                "worker": "webui.worker",
                "engine": "webui.serve.engine_process",
            }
            found = self.processes(module.get(kind, "jobs/gateway-"))
            return self.kill(self.chance.sample(found, min(1, len(found))))
        return True

    def fill_disk(self):
        if not any(job.state.phase in ("training", "merging", "recording") for job in self.manager.active()):
            return False
        filler = self.manager.workspace.root / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            for size in (2**20, 2**12):
                with suppress(OSError):
                    while file.write(bytes(size)):
                        pass
        time.sleep(self.chance.uniform(0.5, 2))
        filler.unlink()
        return True

    def run(self, faults, pause_seconds):
        self.start_ui()
        try:
            due = []
            while self.done.total() < faults:
                due = due or self.chance.sample(self.kinds, len(self.kinds))
                self.keep_busy()
                time.sleep(self.chance.uniform(0, pause_seconds))
                # One with nothing to hit yet stays due, and is tried first from then on.
                if kind := next((each for each in due if self.inject(each)), None):
                    due.remove(kind)
                    self.done[kind] += 1
            self.keep_busy()
            wait_for(lambda: all(job.serving for job in self.manager.active()), 300)
            return self.judge()
        finally:
            self.ui.kill()
            self.ui.wait()

    def judge(self):
        """Each count must be zero."""
        manager, models = self.manager, self.manager.workspace.models
        stuck = [job.id for job in manager.active() if not psutil.pid_exists(job.pid)]
        while active := manager.active():
            manager.stop(active[-1].id)

        def is_whole(name):
            with suppress(Exception):
                return bool(weights(models / name) and reference_file(models / name) and read_card(models / name).job)

        def orphans():
            return those(
                self.processes(), lambda each: JOB_VARIABLE in each.environ() or "webui.jobs.detach" in each.cmdline()
            )

        with suppress(AssertionError):
            wait_for(lambda: not orphans(), 5)
        return {
            "results lost": [
                name
                for name, files in self.finished.items()
                if any(
                    not (models / name / file).exists() or (models / name / file).read_bytes() != content
                    for file, content in files.items()
                )
            ],
            "half-written results": [name for name in manager.workspace.model_names() if not is_whole(name)]
            + [each.name for each in models.glob(".draft-*")],
            "jobs stuck": stuck,
            "orphan processes": orphans(),
            "devices reserved": [job.id for job in manager.recent() if job.held],
        }
