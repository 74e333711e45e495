"""Ollama's Modelfile, and a private Ollama to try it in."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from webui.core.problems import error
from webui.data.tokenize.chat_format import ChatFormat
from webui.export.gguf_format.go_template import go_template, parser_for
from webui.models.folder import GGUF, MODELFILE
from webui.serve.client import Client
from webui.system import programs
from webui.system.children import ended_with
from webui.system.processes import port_answers

_SAMPLING_NOTE = "# Ollama's /v1 sets temperature and top_p to 1 where a request has none."
_GREEDY_NOTE = "# top_k 1 keeps this model's replies greedy all the same. To let requests sample, make it 0."
_MAX_CONTEXT = 8192  # Ollama allocates the KV cache for the whole context at once
_MODEL_NAME = "candidate"
_POLL_SECONDS = 0.5
_MAX_CAUSE_CHARACTERS = 300


def _can_be_quoted(text: str) -> bool:
    """A Modelfile has no escapes, and Ollama drops from it the characters that it can't print."""
    return text.replace("\n", "").isprintable() and '"""' not in text and text == text.strip('" \n')


def modelfile(chat: ChatFormat, system: str | None, sampling: dict[str, Any], context: int) -> str:
    parameters = {name.replace("repetition", "repeat"): value for name, value in sampling.items()}
    parameters["num_ctx"] = min(context, _MAX_CONTEXT)
    lines = [_SAMPLING_NOTE]
    if parameters.get("temperature") == 0:
        parameters["top_k"] = 1
        lines.append(_GREEDY_NOTE)
    lines += [f"FROM ./{GGUF}", f'TEMPLATE """{go_template(chat, system)}"""']
    if parser := parser_for(chat):
        lines.append(f"PARSER {parser}")
    if system and _can_be_quoted(system):  # the template supplies any other, as it does for an empty one
        lines.append(f'SYSTEM """{system}"""')
    lines += [f'PARAMETER stop "{chat.tokenizer.decode([stop_id])}"' for stop_id in chat.stop_ids]
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    return "\n".join(lines) + "\n"


@contextmanager
def private_ollama(folder: Path, scratch: Path) -> Iterator[Client]:
    """Runs Ollama with the folder's Modelfile. It has its own port and store, so the user's Ollama is left alone."""
    program = programs.require("ollama")
    port = _free_port()
    with tempfile.TemporaryDirectory(dir=scratch) as home, (scratch / "ollama.log").open("wb") as log:
        environment = programs.foreign_environment(program) | {
            "HOME": home,
            "OLLAMA_MODELS": home,
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_NO_CLOUD": "1",
            "NO_PROXY": "127.0.0.1",
        }
        server = subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log, process_group=0)
        with ended_with(server):
            while not port_answers(port) and server.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    server.wait(_POLL_SECONDS)
            _create_model(program, folder, environment)
            with Client(url=f"http://127.0.0.1:{port}/v1", model=_MODEL_NAME) as client:
                yield client


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
    return port


def _create_model(program: str, folder: Path, environment: dict[str, str]) -> None:
    command = [program, "create", _MODEL_NAME, "--file", MODELFILE]
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if finished.returncode:
        _, _, last_error = finished.stderr.rpartition("Error: ")
        raise error("engine_failed.any", engine="Ollama", cause=last_error.strip()[-_MAX_CAUSE_CHARACTERS:])
