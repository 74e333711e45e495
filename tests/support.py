"""What tests share that is not a fixture."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

import psutil
import pytest

import webui
from tests.rows import SAMPLE
from webui.core.events import Events, Run, read_state
from webui.core.i18n import Translator
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.kinds.registry import spec_from_data
from webui.models import reference_files
from webui.system import programs
from webui.system.processes import port_is_free
from webui.training.config import TrainSpec
from webui.verify.reference import parse_reference

EN = Translator("en")
_FIRST_PORT = 20_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw11").removeprefix("gw")) % 12)
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 1000))
SYSTEM = "Route the customer's message."


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def use_test_engines():
    """The CPU builds that .ci/engines installs, unless the variables name others."""
    engines = Path(__file__).parents[1] / ".engines"
    places = {"VLLM": "vllm/bin/vllm", "LLAMA_CPP": "llama.cpp/bin", "OLLAMA": "ollama/bin/ollama"}
    for name, place in (places | {"LLMCOMPRESSOR": "llmcompressor/bin/python"}).items():
        if (engines / place).exists():
            os.environ.setdefault(f"TUNEPROOF_{name}", str(engines / place))
    os.environ.setdefault("VLLM_CPU_KVCACHE_SPACE", "1")
    os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")


def need(*names):
    for name in names:
        if programs.find(name) is None:
            unavailable(f"{name} is not installed; .ci/engines installs a build for the tests")
    return programs.find(names[0])


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def asked(processes, question):
    """Each process's answer. Any process may end between being listed and being asked, and is then left out."""
    answers = {}
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            answers[each] = question(each)
    return answers


def those(processes, condition):
    return [each for each, answer in asked(processes, condition).items() if answer]


def is_gone(process):
    return not those([process], lambda each: each.is_running() and each.status() != psutil.STATUS_ZOMBIE)


def listening_addresses(pid):
    """Of a process and its descendants."""
    root = psutil.Process(pid)
    sockets = asked([root, *root.children(recursive=True)], lambda each: each.net_connections("inet"))
    return [each.laddr.ip for found in sockets.values() for each in found if each.status == "LISTEN"]


def settle(manager, job, seconds=600):
    """The job once it has ended or is serving."""
    return wait_for(lambda: (found := manager.get(job.id)) and (found.serving or not found.active) and found, seconds)


def run(manager, spec):
    return settle(manager, manager.submit(spec))


def fix_of(problem):
    """The job that a problem's button would submit."""
    return spec_from_data(problem.action)


def codes(job):
    return [each.code for each in job.state.problems]


def free_port():
    """The kernel could give a port of its own range to an outgoing connection before the test's server binds it."""
    return next(port for port in _PORTS if port_is_free(port))


@contextmanager
def managed(root):
    """A workspace with a gateway port of its own, and no job left running afterwards."""
    manager = Manager(Workspace(root))
    manager.workspace.remember("port", free_port())
    try:
        yield manager
    finally:
        while active := manager.active():
            manager.stop(active[-1].id)


def tiny_training(model, name, **settings):
    defaults = {"data": str(SAMPLE), "learning_rate": 0.01, "max_steps": 60, "devices": "cpu"}
    return TrainSpec(model=str(model), name=name, **defaults | settings)


def copy_models(source, manager, *names):
    for name in names:
        shutil.copytree(source.workspace.models / name, manager.workspace.models / name)
        reference_files.copy(source.workspace.models / name, source.workspace, manager.workspace)
    return manager.workspace.models / names[-1]


def reference_file(model):
    """Of a model in a workspace."""
    return reference_files.find(model, Workspace(model.parents[1]))


def reference_of(model):
    return parse_reference(reference_file(model))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def tuneproof(manager, *arguments, env=None, **options):
    environment = os.environ | {"TUNEPROOF_HOME": str(manager.workspace.root), "TUNEPROOF_LANG": "en"} | (env or {})
    return run_command(list(map(str, arguments)), environment, **options)


def run_command(arguments, environment, **options):
    command = [sys.executable, "-P", "-m", "webui", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def extended_package(tmp_path, files):
    """Copies the package, adds these files to the copy, and returns the environment in which a command runs on it."""
    root = tmp_path / "extended"
    shutil.copytree(Path(webui.__file__).parent, root / "webui")
    for name, text in files.items():
        file = root / "webui" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    return {"PYTHONPATH": str(root)}


@contextmanager
def mock_server(answer):
    """Serves `answer(method, path, body) -> (status, headers, bytes)` on loopback, and yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, content = answer(self.command, self.path, body)
            self.send_response(status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_POST = do_HEAD = respond

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # an evaluation sends 16 requests at once

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def openai_like(status=200, finish_reason="stop", text="Paris", usage=None):
    def answer(method, path, body):
        if method == "GET":
            return 200, {}, b'{"data": [{"id": "theirs"}]}'
        if status != 200:
            return status, {}, b'{"error": {"message": "forward() got an unexpected argument"}}'
        said = {"content": text}
        reply = json.dumps(
            {"choices": [{"message": said, "delta": said, "finish_reason": finish_reason}], "usage": usage}
        )
        return 200, {}, (f"data: {reply}\n\ndata: [DONE]\n\n" if json.loads(body).get("stream") else reply).encode()

    return answer


def in_this_process(manager, spec):
    """A training without its check, and without the seconds that a fresh process takes to start."""
    from webui.kinds.train.worker import make_model

    (folder := manager.workspace.jobs / f"train-{spec.name}").mkdir(exist_ok=True)
    (folder / "spec.json").write_text(spec.model_dump_json())
    make_model(spec, Run(manager.workspace, folder, Events(folder)))
    return read_state(folder)


def pipeline(manager, spec):
    return [settle(manager, each) for each in manager.store.pipeline(manager.submit(spec))]


def weights(folder):
    from safetensors.torch import load_file

    return {name: each for file in Path(folder).glob("*.safetensors") for name, each in load_file(file).items()}


def slow_unless(is_in_ci, *values):
    return pytest.param(*values, marks=() if is_in_ci else pytest.mark.slow)
