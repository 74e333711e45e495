"""Other people's programs, which may live in environments of their own. All are optional."""

import os
import shutil
import subprocess
import sys
import threading
from collections import deque
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from webui.core.problems import Problem, ProblemError, error, problem
from webui.system.crashes import last_error

OWN_LLAMA_CPP = Path(f"{sys.prefix}-llama.cpp")  # where Tuneproof installs it
_LLAMA_CPP = ("llama-server", "llama-quantize", "llama-imatrix")
# For each program or module, the wording under `engine_missing` that says what to install.
_INSTALL_WORDINGS = {
    "vllm": "vllm",
    "llmcompressor": "quantise",
    "compressed_tensors": "quantise",
    "gptqmodel": "gptq",
    "optimum": "gptq",
    "lm_eval": "tasks",
    "math_verify": "math",
    "markitdown": "documents",
    "onnxruntime": "onnx",
    "onnxscript": "onnx",
    **dict.fromkeys(("sbatch", "squeue", "scancel", "srun"), "slurm"),
    **dict.fromkeys(_LLAMA_CPP, "llama_cpp"),
}
_TAIL_LINES = 600
_MAX_DETAIL_CHARACTERS = 8000
_READER_WAIT_SECONDS = 2  # short, since a child of the program may hold the pipe open

# An engine that found a key of its own would demand it of Tuneproof. The gateway holds the keys.
_NOT_INHERITED = {"PYTHONPATH", "TUNEPROOF_API_KEY", "VLLM_API_KEY", "LLAMA_API_KEY"}


def _candidates(name: str) -> list[Path]:
    """Returns the paths at which a program may be, in order of preference.

    If its variable is set, nothing else is tried: a typo there must not run some other copy.
    """
    if name in _LLAMA_CPP:
        if folder := os.environ.get("TUNEPROOF_LLAMA_CPP"):
            return [Path(folder, subfolder, name) for subfolder in ("", "bin", "build/bin")]
    elif program := os.environ.get(f"TUNEPROOF_{name.upper()}"):
        return [Path(shutil.which(program) or program)]
    if name == "llmcompressor":  # a library, so this is the Python that has it
        return [Path(f"{sys.prefix}-llmcompressor/bin/python")]
    own_folder = OWN_LLAMA_CPP if name in _LLAMA_CPP else f"{sys.prefix}-{name}"
    candidates = [Path(own_folder, "bin", name), Path(sys.prefix, "bin", name)]
    if on_path := shutil.which(name):
        candidates.append(Path(on_path))
    return candidates


def find(name: str) -> str | None:
    """Returns a program's absolute path, or None if it is not installed."""
    for path in _candidates(name):
        if path.is_file():
            return str(path.absolute())
    return None


def missing(name: str) -> Problem:
    """Returns the problem that says how to install a program or a module."""
    wording = _INSTALL_WORDINGS.get(name, "package")
    return problem(f"engine_missing.{wording}", program=name)


def require(name: str) -> str:
    """Returns a program's absolute path, or raises the problem that says how to install it."""
    path = find(name)
    if path is None:
        raise ProblemError(missing(name))
    return path


def require_module(name: str) -> None:
    if find_spec(name) is None:
        raise ProblemError(missing(name))


def foreign_environment(program: str) -> dict[str, str]:
    """Returns the environment for another program, without this Python's path and without any API key."""
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    own_tools = str(Path(program).parent)  # such as ninja
    environment["PATH"] = os.pathsep.join([own_tools, os.environ.get("PATH", "")])
    return environment


class Running:
    """A program whose output goes on to the log, with the end of it kept to explain a failure."""

    def __init__(self, command: list[str], folder: Path | None = None, defaults: dict[str, str] | None = None) -> None:
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=(defaults or {}) | foreign_environment(command[0]),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            print(line, end="", flush=True)
            self._tail.append(line)

    def output(self) -> str:
        """Returns the end of the output. Call it once the program has ended."""
        self._reader.join(_READER_WAIT_SECONDS)
        lines = list(self._tail)  # a copy, since the reader may still be appending
        return "".join(lines)

    def evidence(self) -> dict[str, Any]:
        """Returns the `cause` and the `detail` for a problem about the program's failure."""
        output = self.output()
        cause = last_error(output) or f"status {self.process.returncode}"
        return {"cause": cause, "detail": output[-_MAX_DETAIL_CHARACTERS:]}

    def require_success(self, title: str) -> None:
        """Waits for the program to end, and raises a problem if it failed."""
        if self.process.wait():
            raise error("engine_failed.any", engine=title, **self.evidence())
