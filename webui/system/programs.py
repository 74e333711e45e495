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

_LLAMA_CPP = ("llama-server", "llama-quantize", "convert_hf_to_gguf.py")
# What to install, for each program or module.
_PACKAGE = {"vllm": "vllm", "llmcompressor": "quantise", "compressed_tensors": "quantise"}
_PACKAGE |= {"gptqmodel": "gptq", "optimum": "gptq"}
_PACKAGE |= dict.fromkeys(_LLAMA_CPP, "llama_cpp") | dict.fromkeys(("onnxruntime", "onnxscript"), "onnx")

# An engine that found a key of its own would demand it of Tuneproof. The gateway holds the keys.
_NOT_INHERITED = {"PYTHONPATH", "TUNEPROOF_API_KEY", "VLLM_API_KEY", "LLAMA_API_KEY"}


def _places(name: str) -> list[Path]:
    """A variable that is set is the only place: a typo in it must not run some other copy."""
    if name in _LLAMA_CPP and (folder := os.environ.get("TUNEPROOF_LLAMA_CPP")):
        return [Path(folder, within, name) for within in ("", "bin", "build/bin")]
    if name not in _LLAMA_CPP and (named := os.environ.get(f"TUNEPROOF_{name.upper()}")):
        return [Path(shutil.which(named) or named)]
    if name == "llmcompressor":  # a library, so this is the Python that has it
        return [Path(f"{sys.prefix}-llmcompressor/bin/python")]
    found = shutil.which(name)
    return [Path(f"{sys.prefix}-{name}/bin", name), Path(sys.prefix, "bin", name), *([Path(found)] if found else [])]


def find(name: str) -> str | None:
    return next((str(each.absolute()) for each in _places(name) if each.is_file()), None)


def missing(name: str) -> Problem:
    """Returns the problem that says how to install a program or a module."""
    return problem(f"engine_missing.{_PACKAGE.get(name, 'package')}", program=name)


def require(name: str) -> str:
    if (found := find(name)) is None:
        raise ProblemError(missing(name))
    return found


def require_module(name: str) -> None:
    if find_spec(name) is None:
        raise ProblemError(missing(name))


def foreign_environment(program: str) -> dict[str, str]:
    """Without this Python's path or any API key, and with the program's own tools, such as ninja, at hand."""
    kept = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    return kept | {"PATH": os.pathsep.join([str(Path(program).parent), os.environ.get("PATH", "")])}


class Running:
    """A program whose output goes on to the log, with the end of it kept to explain a failure."""

    def __init__(self, command: list[str], folder: Path | None = None, defaults: dict[str, str] | None = None) -> None:
        self._tail = deque[str](maxlen=600)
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
        """Once it has ended. A child of its own may hold the pipe open, so the wait is short."""
        self._reader.join(2)
        return "".join(list(self._tail))

    def evidence(self) -> dict[str, Any]:
        """A problem's cause and detail."""
        output = self.output()
        return {"cause": last_error(output) or f"status {self.process.returncode}", "detail": output[-8000:]}

    def require_success(self, title: str) -> None:
        if self.process.wait():
            raise error("engine_failed.any", engine=title, **self.evidence())
