"""Jobs without the seconds that each of their processes spends on importing torch and transformers.

A job is still a supervisor, a worker and an engine, in processes of their own that run the product's code. Only their
start differs: they are forked from a server that has imported the libraries, and has touched no model. A job starts as
a user's does if its test has the `real_processes` mark, or has changed a variable that libraries read on import.
"""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
import traceback
from multiprocessing import forkserver
from multiprocessing.reduction import DupFd
from pathlib import Path
from unittest.mock import patch

import psutil

from webui.jobs.manager import Manager
from webui.jobs.supervisor import Supervisor
from webui.jobs.worker_process import WORKER_ENVIRONMENT
from webui.system.processes import exit_now, module_command, own_environment

_PRELOADED = [
    "tests.warm",
    "webui.kinds.train.worker",
    "webui.kinds.merge.worker",
    "webui.kinds.deploy.worker",
    "webui.serve.engines.builtin.api",
    "transformers.models.llama.modeling_llama",
    "bitsandbytes",
    "pydantic.v1",
    "httpcore",
]
_PYTHON = module_command("module")[:-1]
_OWN_PACKAGES = ("webui.", "benchmarks.")
_POPEN = subprocess.Popen
_START_SUPERVISOR = Manager._start_supervisor
_READ_ON_IMPORT = ("HF_", "CUDA_", "OMP_", "PYTHON")


class _Fork:
    """As much of `Popen` as the product uses, for `python -m MODULE`."""

    def __init__(self, command, env=os.environ, stdout=None, **_):
        self.returncode = None
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            _run_module(command[len(_PYTHON) :], env, is_quiet=stdout == subprocess.DEVNULL)

    def poll(self):
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired("fork", timeout)
            time.sleep(0.01)
        return self.returncode


def _set_environment(environment):
    environment = dict(environment)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # so that TMPDIR is read again


def _send_to(path, *descriptors):
    with Path(path).open("ab") as file:
        for descriptor in descriptors:
            os.dup2(file.fileno(), descriptor)
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)


def _run_module(arguments, environment, is_quiet):
    """Never returns."""
    status = 1
    try:
        gc.freeze()  # or the collector would copy every page of the server's memory
        os.setsid()
        _set_environment(environment)
        if is_quiet:
            _send_to(os.devnull, 1, 2)
        sys.argv = arguments
        sys.modules.pop(arguments[0], None)
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as exit_:
        status = exit_.code if isinstance(exit_.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        exit_now(status)


class _ForkingPopen(_POPEN):
    def __new__(cls, command, *others, **options):
        is_own_module = list(command[: len(_PYTHON)]) == _PYTHON and command[len(_PYTHON)].startswith(_OWN_PACKAGES)
        is_supervisor = "pass_fds" in options  # the gateway's, which imports little
        if is_own_module and not is_supervisor:
            return _Fork(command, **options)
        return _POPEN(command, *others, **options)


def _supervise(job_id, folder, lock_descriptor, environment):
    os.register_at_fork(after_in_child=lambda: os.dup2(0, lock_descriptor))  # only the supervisor may hold the lock
    os.setsid()
    os.chdir(folder)
    _set_environment(environment)
    _send_to(folder / "log.txt", 1, 2)
    subprocess.Popen = _ForkingPopen
    Manager._start_supervisor = _START_SUPERVISOR
    Supervisor(Manager(), job_id).run()
    exit_now(0)


def _fork_supervisor(manager, job, lock):
    """Starts a job from a command that is itself a fork of the server."""
    job.log.touch()
    sys.stdout.flush()
    if os.fork() == 0:
        for descriptor in _open_locks() - {lock.fileno()}:  # those of the other jobs in its pipeline
            os.dup2(0, descriptor)
        _supervise(job.id, job.folder, lock.fileno(), _environment_of(manager))


def _environment_of(manager):
    return own_environment() | {"TUNEPROOF_HOME": str(manager.workspace.root)}


def _open_locks():
    return {file.fd for file in psutil.Process().open_files() if file.path.endswith("/lock")}


def _be_a_command(arguments, folder, environment, output):
    os.chdir(folder)
    _send_to(output / "stdout", 1)
    _send_to(output / "stderr", 2)
    subprocess.Popen = _ForkingPopen
    Manager._start_supervisor = _fork_supervisor
    _run_module(arguments, environment, is_quiet=False)


def _start(target, *arguments):
    with patch.dict(os.environ, own_environment() | WORKER_ENVIRONMENT):
        forkserver.set_forkserver_preload(_PRELOADED)
        forkserver.ensure_running()
    process = multiprocessing.get_context("forkserver").Process(target=target, args=arguments)
    process.start()
    return process


def import_time_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_ON_IMPORT)}


def start_supervisor(manager, job, lock):
    """Stands in for the method of `Manager`."""
    job.log.touch()
    _start(_supervise, job.id, job.folder, _Lock(lock.fileno()), _environment_of(manager))


def run_command(arguments, environment, cwd=None, module="webui"):
    """Stands in for the function in `support`."""
    with tempfile.TemporaryDirectory() as temporary:
        output = Path(temporary)
        process = _start(_be_a_command, [module, *arguments], cwd or Path.cwd(), environment, output)
        process.join()
        stdout, stderr = [(output / name).read_text("utf-8") for name in ("stdout", "stderr")]
    return subprocess.CompletedProcess(arguments, process.exitcode, stdout, stderr)


class _Lock:
    """An open file that is handed to the process that is being started."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def __reduce__(self):
        return _received, (DupFd(self._descriptor),)


def _received(duplicate):
    return duplicate.detach()
